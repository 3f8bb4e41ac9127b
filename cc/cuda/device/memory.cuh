// Wide and predicated loads and stores of packs.
#pragma once

#include "cuda/device/pack.cuh"

namespace tfops::cuda {

// The built-in type that moves `kBytes` in one instruction.
template <int kBytes>
using Word = std::conditional_t<
    kBytes <= 2, std::conditional_t<kBytes == 1, unsigned char, unsigned short>,
    std::conditional_t<kBytes == 4, unsigned, std::conditional_t<kBytes == 8, uint2, uint4>>>;

// Bytes as they lie in memory, in whole registers.
template <class T, int N>
struct Raw {
  static constexpr int kBytes = sizeof(T) * N;
  static constexpr int kWords = CeilDiv(kBytes, 16);
  Word<Min(kBytes, 16)> words[kWords];
};

// A predicated load. Written as an `if`, it makes the compiler redo its address under the
// condition, and split 16-bit lanes over registers.
#define TFOPS_LOAD_IF(operands) \
  "{.reg .pred p; setp.ne.b32 p, %1, 0; @p ld.global.nc." operands ";}"
template <class W>
TFOPS_KERNEL_CODE void LoadWordIf(int condition, const W* source, W& word) {
  if constexpr (sizeof(W) == 16) {
    asm("{.reg .pred p; setp.ne.b32 p, %4, 0; @p ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%5];}"
        : "+r"(word.x), "+r"(word.y), "+r"(word.z), "+r"(word.w)
        : "r"(condition), "l"(source));
  } else if constexpr (sizeof(W) == 8) {
    asm("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.v2.b32 {%0, %1}, [%3];}"
        : "+r"(word.x), "+r"(word.y)
        : "r"(condition), "l"(source));
  } else if constexpr (sizeof(W) == 4) {
    asm(TFOPS_LOAD_IF("b32 %0, [%2]") : "+r"(word) : "r"(condition), "l"(source));
  } else {
    unsigned wide = word;
    if constexpr (sizeof(W) == 2) {
      asm(TFOPS_LOAD_IF("u16 %0, [%2]") : "+r"(wide) : "r"(condition), "l"(source));
    } else {
      asm(TFOPS_LOAD_IF("u8 %0, [%2]") : "+r"(wide) : "r"(condition), "l"(source));
    }
    __builtin_assume(wide >> 8 * sizeof(W) == 0);
    word = static_cast<W>(wide);
  }
}
#undef TFOPS_LOAD_IF

// `source` must be aligned for the pack, and must not be written by the kernel.
template <int N, class T>
TFOPS_KERNEL_CODE Pack<T, N> LoadPackIf(bool condition, const T* source, T fill) {
  auto raw = BitCast<Raw<T, N>>(Repeat<N>(fill));
  using W = std::remove_reference_t<decltype(raw.words[0])>;
#pragma unroll
  for (int i = 0; i < raw.kWords; ++i) {
    LoadWordIf(condition, reinterpret_cast<const W*>(source) + i, raw.words[i]);
  }
  return BitCast<Pack<T, N>>(raw);
}

// Loads one value, or gives zero. The compiler cannot put this off past a barrier, as it would a
// read-only load, so the value arrives while other work goes on.
template <class T>
TFOPS_KERNEL_CODE T LoadEarlyIf(int condition, const T* source) {
  unsigned word = 0;
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p ld.global.u%3 %0, [%2];}"
               : "+r"(word)
               : "r"(condition), "l"(source), "n"(8 * sizeof(T))
               : "memory");
  // Masking the value would wait for it.
  if constexpr (sizeof(T) < 4) __builtin_assume(word >> 8 * sizeof(T) == 0);
  return BitCast<T>(static_cast<Word<sizeof(T)>>(word));
}

// Brings an address's sector into the L2 cache.
TFOPS_KERNEL_CODE void PrefetchIf(int condition, const void* address) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p prefetch.global.L2 [%1];}" ::"r"(condition),
               "l"(address));
}

// Hides how a pointer was made, so that each address from it is one instruction with a 32-bit
// index.
template <class T>
TFOPS_KERNEL_CODE T* Opaque(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

template <class T, int N>
TFOPS_KERNEL_CODE void StorePack(T* target, const Pack<T, N>& pack) {
  const auto raw = BitCast<Raw<T, N>>(pack);
  using W = std::decay_t<decltype(raw.words[0])>;
#pragma unroll
  for (int i = 0; i < raw.kWords; ++i) reinterpret_cast<W*>(target)[i] = raw.words[i];
}

// Predicated stores. Behind an `if`, the compiler would put off the work that leads to them, and
// run out of registers for its inputs.
#define TFOPS_DEFINE_STORE_IF(name, space, Address, address_register)                             \
  template <class T, int N>                                                                       \
  TFOPS_KERNEL_CODE void name(int condition, Address target, const Pack<T, N>& pack) {            \
    constexpr int kBytes = sizeof pack;                                                           \
    const auto word = BitCast<Word<kBytes>>(pack);                                                \
    if constexpr (kBytes == 16) {                                                                 \
      asm volatile(TFOPS_STORE(space ".v4.b32 [%1], {%2, %3, %4, %5}")::"r"(condition),           \
                   address_register(target), "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w)); \
    } else if constexpr (kBytes == 8) {                                                           \
      asm volatile(TFOPS_STORE(space ".v2.b32 [%1], {%2, %3}")::"r"(condition),                   \
                   address_register(target), "r"(word.x), "r"(word.y));                           \
    } else {                                                                                      \
      asm volatile(TFOPS_STORE(space ".b%3 [%1], %2")::"r"(condition), address_register(target),  \
                   "r"(unsigned{word}), "n"(8 * kBytes));                                         \
    }                                                                                             \
  }
#define TFOPS_STORE(operands) "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st." operands ";}"
TFOPS_DEFINE_STORE_IF(StorePackIf, "global", T*, "l")
TFOPS_DEFINE_STORE_IF(StoreSharedIf, "shared", unsigned, "r")
#undef TFOPS_STORE
#undef TFOPS_DEFINE_STORE_IF

}  // namespace tfops::cuda
