// A task's working memory.
#pragma once

#include "core/types.h"

namespace tfops::cpu {

// Zeroed, and aligned for any vector. Not inline: it is shared by all instruction sets.
class Workspace {
 public:
  explicit Workspace(int64_t bytes);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  template <class T>
  TFOPS_INLINE T* As() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
};

}  // namespace tfops::cpu
