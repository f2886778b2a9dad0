// libtorch's account of its GPU memory, which tells live tensors from what its allocator caches.
#include <stdint.h>

#ifdef ON_CUDA
#include <ATen/DeviceAccelerator.h>
#endif

extern "C" int read_gpu_memory(int64_t* allocated, int64_t* reserved) {
#ifdef ON_CUDA
  const auto stats = at::accelerator::getDeviceStats(0);
  const auto all_pools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  *allocated = stats.allocated_bytes[all_pools].current;
  *reserved = stats.reserved_bytes[all_pools].current;
  return 1;
#else
  return 0;
#endif
}
