// Call the CUDA code generator that libtvm.so holds but does not register.
// The wheel has no headers for TVM's compiler, so the few names needed are declared here.
#include <tvm/runtime/container/map.h>
#include <tvm/runtime/registry.h>

#include "src/runtime/cuda/cuda_module.h"

namespace tvm {

using runtime::ObjectRef;
struct GlobalVar : ObjectRef {};
struct IRModule : ObjectRef {};
namespace tir {
struct PrimFunc : ObjectRef {};
}

namespace codegen {

struct CodeGenC {
  void DeclareFunction(const GlobalVar&, const tir::PrimFunc&);
  void AddFunction(const GlobalVar&, const tir::PrimFunc&);
  alignas(16) char room[1 << 15];  // many times what the real classes take
};

struct CodeGenCUDA : CodeGenC {
  CodeGenCUDA();
  ~CodeGenCUDA();
  void Init(bool single_assignment);
  std::string Finish();
};

std::unordered_map<std::string, runtime::FunctionInfo> ExtractFuncInfo(const IRModule&);

TVM_REGISTER_GLOBAL("addon.cuda_source")
    .set_body_typed([](runtime::Map<ObjectRef, ObjectRef> kernels) {
      CodeGenCUDA generator;
      generator.Init(false);
      for (auto pass : {&CodeGenC::DeclareFunction, &CodeGenC::AddFunction}) {
        for (auto [name, kernel] : kernels) (generator.*pass)({name}, {kernel});
      }
      return generator.Finish();
    });

TVM_REGISTER_GLOBAL("addon.cuda_module")
    .set_body_typed([](ObjectRef module, std::string source, std::string binary) {
      return runtime::CUDAModuleCreate(binary, "cubin", ExtractFuncInfo({module}), source);
    });

}  // namespace codegen
}  // namespace tvm
