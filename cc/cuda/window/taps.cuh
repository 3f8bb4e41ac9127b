// Loads the cells of one row that a tile's lanes need.
#pragma once

#include "cuda/device/memory.cuh"

namespace tfops::cuda {

TFOPS_KERNEL_CODE bool InRange(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}

// Takes `N` elements, `kStep` apart, from element `first` on.
template <int N, int kStep, class T, int kCount>
TFOPS_KERNEL_CODE Pack<T, N> Strided(const T (&elements)[kCount], int first) {
  constexpr int kPerWord = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  if constexpr (kPerWord > 1 && N % kPerWord == 0) {
    // One instruction for each register, where the compiler would take several.
    struct Words {
      unsigned word[kCount / kPerWord];
    };
    const auto words = BitCast<Words>(elements);
    return BitCast<Pack<T, N>>(Generate<N / kPerWord>([&](int w) {
      const int low = (first + w * kPerWord * kStep) / kPerWord;
      const int high = (first + ((w + 1) * kPerWord - 1) * kStep) / kPerWord;
      unsigned selector = 0;
#pragma unroll
      for (int byte = 0; byte < 4; ++byte) {
        const int element = first + (w * kPerWord + byte / sizeof(T)) * kStep;
        selector |= ((element - low * kPerWord) * sizeof(T) + byte % sizeof(T)) << 4 * byte;
      }
      return __byte_perm(words.word[low], words.word[high], selector);
    }));
  } else {
    return Generate<N>([&](int i) { return elements[first + i * kStep]; });
  }
}

// Loads `kTaps` consecutive columns of row `row` for each lane, with `fill` outside the plane. The
// taps start `kLead` columns before `column`; along a row, lanes are `kStep` columns apart.
template <class Tile, int kTaps, int kStep, int kLead, class T>
TFOPS_KERNEL_CODE void LoadTaps(const T* image, int row, int column, int height, int width,
                                int inner, T fill, Pack<T, Tile::kLanes> (&taps)[kTaps],
                                int rate = 1) {
  constexpr int N = Tile::kLanes;
  const bool real_row = InRange(row, height);
  if constexpr (Tile::kAlongRow) {
    // A wide load, and on either side a register's worth, or more if the window needs it.
    constexpr int kBody = N * kStep;
    constexpr int kSide = kTaps > 3 ? kBody : Min<int>(4 / sizeof(T), kBody);
    const T* const body = image + (row * width + column);
    const auto left = LoadPackIf<kSide>(real_row && InRange(column - 1, width), body - kSide, fill);
    const auto middle = LoadPackIf<kBody>(real_row && column < width, body, fill);
    const auto right = LoadPackIf<kSide>(real_row && column + kBody < width, body + kBody, fill);
    T span[kBody + 2 * kSide];
    memcpy(span, &left, sizeof left);
    memcpy(span + kSide, &middle, sizeof middle);
    memcpy(span + kSide + kBody, &right, sizeof right);
#pragma unroll
    for (int j = 0; j < kTaps; ++j) taps[j] = Strided<N, kStep>(span, kSide - kLead + j);
  } else {
#pragma unroll
    for (int j = 0; j < kTaps; ++j) {
      const int at = column + (j - kLead) * rate;
      taps[j] =
          LoadPackIf<N>(real_row && InRange(at, width), image + (row * width + at) * inner, fill);
    }
  }
}

// The same for adjacent lanes along a row of any alignment, from `column` on, with zeros outside.
template <int kTaps, int N, class T>
TFOPS_KERNEL_CODE void LoadUnalignedTaps(const T* image, int row, int column, int height, int width,
                                         Pack<T, N> (&taps)[kTaps]) {
  const T* const first = image + (row * width + column);
  T span[N + kTaps - 1];
#pragma unroll
  for (int i = 0; i < N + kTaps - 1; ++i) {
    span[i] = LoadPackIf<1>(InRange(row, height) && InRange(column + i, width), first + i, T{})[0];
  }
#pragma unroll
  for (int j = 0; j < kTaps; ++j) taps[j] = Generate<N>([&](int i) { return span[j + i]; });
}

}  // namespace tfops::cuda
