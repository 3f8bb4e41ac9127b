// Errors: exceptions inside the core, plain values at its boundary.
#pragma once

#include <new>
#include <sstream>
#include <string>
#include <vector>

#include "core/types.h"

namespace tfops {

struct Status {
  // In the order of tfops_code.
  enum class Code { kOk, kInvalidArgument, kResourceExhausted, kInternal };
  Code code = Code::kOk;
  std::string message;

  bool ok() const { return code == Code::kOk; }
};

// Prints sizes as [2, ?, 3] for a shape, or as they are for an attribute.
struct Listed {
  const std::vector<int64_t>& values;
  bool is_shape = true;

  friend std::ostream& operator<<(std::ostream& stream, const Listed& list) {
    stream << '[';
    for (size_t i = 0; i < list.values.size(); ++i) {
      if (i > 0) stream << ", ";
      list.is_shape&& list.values[i] < 0 ? stream << '?' : stream << list.values[i];
    }
    return stream << ']';
  }
};

template <class... Parts>
[[noreturn]] void Fail(Status::Code code, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Status{code, message.str()};
}

template <class... Parts>
void Require(bool condition, const Parts&... parts) {
  if (!condition) Fail(Status::Code::kInvalidArgument, parts...);
}

inline void ThrowIfFailed(const Status& status) {
  if (!status.ok()) throw status;
}

template <class F>
Status Guarded(F&& function) {
  try {
    function();
    return {};
  } catch (const Status& status) {
    return status;
  } catch (const std::bad_alloc&) {
    return {Status::Code::kResourceExhausted, "Out of memory for the kernel's working space."};
  }
}

}  // namespace tfops
