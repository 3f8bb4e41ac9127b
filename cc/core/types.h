// Number types, and the step from a run-time type to a template argument.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/macros.h"

namespace tfops {

using std::int64_t;

enum class DType { kFloat16, kBFloat16, kFloat32, kFloat64, kUInt8, kInt64 };

// Storage only: each backend converts these to float in its own way.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

template <class T>
using ComputeType = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
struct TypeTag {
  using Type = T;
};

template <int N>
using Constant = std::integral_constant<int, N>;

TFOPS_INLINE constexpr int SizeOf(DType type) {
  if (type == DType::kUInt8) return 1;
  if (type == DType::kFloat32) return 4;
  return type == DType::kFloat16 || type == DType::kBFloat16 ? 2 : 8;
}

template <class F>
void WithFloatType(DType type, F&& function) {
  if (type == DType::kFloat16) return function(TypeTag<Float16>{});
  if (type == DType::kBFloat16) return function(TypeTag<BFloat16>{});
  if (type == DType::kFloat32) return function(TypeTag<float>{});
  function(TypeTag<double>{});
}

template <class F>
void WithOffsetType(DType type, F&& function) {
  if (type == DType::kUInt8) return function(TypeTag<std::uint8_t>{});
  function(TypeTag<int64_t>{});
}

// For kernels that only move values.
template <class F>
void WithBitsOf(DType type, F&& function) {
  if (SizeOf(type) == 2) return function(TypeTag<std::uint16_t>{});
  if (SizeOf(type) == 4) return function(TypeTag<std::uint32_t>{});
  function(TypeTag<std::uint64_t>{});
}

template <class T>
TFOPS_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TFOPS_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

// For a >= 0 and b > 0.
template <class T>
TFOPS_INLINE constexpr T CeilDiv(T a, T b) {
  return (a + b - 1) / b;
}

}  // namespace tfops
