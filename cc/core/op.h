// The description of an op, and the registry of them. The bindings loop over these, so every name
// in one is part of the SavedModel format.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/attributes.h"
#include "core/error.h"
#include "core/kernel.h"

namespace tfops {

inline constexpr int64_t kUnknown = -1;
using Shape = std::vector<int64_t>;
// Empty for an unknown rank; sizes may be kUnknown.
using PartialShape = std::optional<Shape>;
using PartialShapes = std::vector<PartialShape>;

// Of any tensor. It keeps arithmetic on sizes far from overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 36;

// The product of known sizes, which stops at the largest int64 instead of overflowing.
TFOPS_EXPORT int64_t SaturatingProduct(const Shape& sizes);

// Throws for a tensor past kMaxElements.
void CheckElements(const Shape& shape);

struct TensorDef {
  const char* name;
  const char* type = "T";  // The name of a type, or of the attribute that holds it.
  // What the first axis counts, or null. Tensors that agree here share that size, and each of its
  // entries is independent of those after it.
  const char* leading_axis = "batch";
};

struct OpDef {
  const char* name;
  const char* family;  // Whose kernels run it.
  std::vector<TensorDef> inputs, outputs;
  std::vector<AttributeDef> attributes;
  // These throw. Nothing is trusted until it has been through the first two.
  std::function<void(const Attributes&)> check;
  std::function<PartialShapes(const Attributes&, const PartialShapes& inputs)> infer;
  // For a call whose first output has elements.
  std::function<std::unique_ptr<Plan>(const Attributes&, const PartialShapes& inputs)> plan;
  // Set if the op only adds zeros around its input, which a compiler can do itself: how many
  // before and after each axis. A negative count crops.
  std::function<std::vector<std::pair<int64_t, int64_t>>(const Attributes&)> borders = nullptr;
};

// Called while the library loads; the result only gives the call a place to stand.
bool RegisterOps(std::vector<OpDef> ops);
TFOPS_EXPORT const std::vector<const OpDef*>& AllOps();

// An op with checked attributes.
class TFOPS_EXPORT Op {
 public:
  static Status Make(std::string_view name, const NamedTexts& attributes, Op* op);

  const OpDef& def() const { return *def_; }
  const Attributes& attributes() const { return attributes_; }
  DType TypeOf(const TensorDef& tensor) const;
  // All that the inputs' shapes tell of the outputs'.
  Status Infer(const PartialShapes& inputs, PartialShapes* outputs) const;

 private:
  const OpDef* def_ = nullptr;
  Attributes attributes_;
};

// Throws for a name that no op has.
TFOPS_EXPORT const OpDef& OpNamed(std::string_view name);

}  // namespace tfops
