// Run a model from several goroutines at once, and drop each result.
package main

// #include <stdint.h>
// void at_manual_seed(int64_t);  // gotch compiles it, and has no Go name for it
import "C"

import (
	"bytes"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/sugarme/gotch"
	"github.com/sugarme/gotch/nn"
	"github.com/sugarme/gotch/ts"
	"github.com/sugarme/gotch/vision"
)

const featureCount = 512

// warnings counts gotch's complaints on their way to standard error.
type warnings struct{ atomic.Int64 }

func (count *warnings) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Probably double free tensor")) {
		count.Add(1)
	}
	return os.Stderr.Write(line)
}

func setting(name string) int {
	value, err := strconv.Atoi(os.Getenv(name))
	if err != nil || value < 1 {
		log.Fatalf("Set %s to a whole number above zero.", name)
	}
	return value
}

// device never falls back to the CPU, as gotch's own CudaIfAvailable would.
func device() gotch.Device {
	if os.Getenv("LEAKLAB_TARGET") != "cuda" {
		return gotch.CPU
	}
	if !gotch.CUDA.IsAvailable() {
		log.Fatal("libtorch finds no CUDA device. Check the driver.")
	}
	return gotch.CudaBuilder(0)
}

func newModel() nn.FuncT {
	C.at_manual_seed(0)
	root := nn.NewVarStore(device()).Root()
	if os.Getenv("MODEL") == "resnet18" {
		return vision.ResNet18NoFinalLayer(root)
	}
	return narrowModel(root)
}

// narrowModel makes as many tensors as resnet18 does, and has hardly any weights to multiply.
func narrowModel(root *nn.Path) nn.FuncT {
	const layers, width, side = 20, 8, 8 // width * side * side is featureCount
	var convolutions [layers]*nn.Conv2D
	var norms [layers]*nn.BatchNorm
	for i, channels := 0, int64(3); i < layers; i, channels = i+1, width {
		layer := root.Sub(strconv.Itoa(i))
		convolutions[i] = nn.NewConv2D(layer.Sub("conv"), channels, width, 1, nn.DefaultConv2DConfig())
		norms[i] = nn.BatchNorm2D(layer.Sub("norm"), width, nn.DefaultBatchNormConfig())
	}
	return nn.NewFuncT(func(image *ts.Tensor, train bool) *ts.Tensor {
		x := image.MustShallowClone()
		for i := range convolutions {
			convolved := convolutions[i].ForwardT(x, train)
			x.MustDrop()
			x = norms[i].ForwardT(convolved, train).MustRelu(true)
			convolved.MustDrop()
		}
		return x.MustAdaptiveAvgPool2d([]int64{side, side}, true)
	})
}

// infer runs the model so many times, and returns the features of the last pass.
func infer(model nn.FuncT, image *ts.Tensor, passes int) []float32 {
	features := make([]float32, featureCount)
	for left := passes; left > 0; left-- {
		ts.NoGrad(func() {
			result := model.ForwardT(image, false)
			if left == 1 {
				// Float64Values copies from a temporary tensor, which a finalizer can free meanwhile.
				result.MustCopyData(features, featureCount)
			}
			result.MustDrop()
		})
	}
	return features
}

func main() {
	var doubleFrees warnings
	log.SetOutput(&doubleFrees)

	models := make([]nn.FuncT, setting("MODELS"))
	for i := range models {
		models[i] = newModel()
	}
	side := int64(setting("IMAGE_SIDE"))
	C.at_manual_seed(1)
	image := ts.MustRand([]int64{1, 3, side, side}, gotch.Float, device())
	outputs := make([][]float32, setting("GOROUTINES"))
	passes := setting("PASSES_PER_STEP") / len(outputs)

	warmThreads(2*len(outputs)+4, func() { infer(models[0], image, 1) })
	supervisor := connect()
	for event := "ready"; supervisor.report(event, doubleFrees.Load()); event = "step" {
		var running sync.WaitGroup
		for i := range outputs {
			running.Add(1)
			go func(i int) {
				defer running.Done()
				outputs[i] = infer(models[i%len(models)], image, passes)
			}(i)
		}
		running.Wait()
		supervisor.output(outputs[0][:8])
	}
}
