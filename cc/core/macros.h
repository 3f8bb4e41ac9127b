// Function attributes that differ between compilers.
#pragma once

// Shared code is always inlined, so that the linker never picks one instruction set's copy for all.
#ifdef __CUDACC__
#define TFOPS_INLINE __host__ __device__ __forceinline__
#define TFOPS_KERNEL_CODE __device__ __forceinline__
#define TFOPS_LAMBDA
#else
#define TFOPS_INLINE inline __attribute__((always_inline))
#define TFOPS_KERNEL_CODE TFOPS_INLINE
#define TFOPS_LAMBDA __attribute__((always_inline))
#endif

#define TFOPS_EXPORT __attribute__((visibility("default")))
