#include "core/op.h"

#include <algorithm>
#include <limits>

namespace tfops {
namespace {

// Never freed: a framework's threads may still run ops while the process exits.
std::vector<const OpDef*>& Registry() {
  static auto* const ops = new std::vector<const OpDef*>;
  return *ops;
}

std::string Received(const Op& op, const PartialShapes& inputs) {
  std::ostringstream text;
  const auto next = [&]() -> std::ostream& { return text << (text.tellp() > 0 ? ", " : ""); };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) next() << op.def().inputs[i].name << ".shape=" << Listed{*inputs[i]};
  }
  for (const Attributes::Value& value : op.attributes().values()) {
    if (value.def->kind != AttributeDef::Kind::kInts) continue;
    next() << value.def->name << '=' << Listed{value.ints, false};
  }
  return text.str();
}

}  // namespace

int64_t SaturatingProduct(const Shape& sizes) {
  int64_t product = 1;
  for (int64_t size : sizes) {
    if (__builtin_mul_overflow(product, size, &product)) {
      product = std::numeric_limits<int64_t>::max();
    }
  }
  return product;
}

void CheckElements(const Shape& shape) {
  if (std::count(shape.begin(), shape.end(), kUnknown) > 0) return;
  // TensorFlow multiplies an empty tensor's sizes in order, so they must not overflow either.
  const Shape leading(shape.begin(), std::find(shape.begin(), shape.end(), 0));
  const int64_t limit =
      leading.size() == shape.size() ? kMaxElements : std::numeric_limits<int64_t>::max() - 1;
  Require(SaturatingProduct(leading) <= limit, "A tensor of shape ", Listed{shape},
          " is past the limit of ", kMaxElements, " elements");
}

bool RegisterOps(std::vector<OpDef> ops) {
  for (OpDef& op : ops) Registry().push_back(new OpDef(std::move(op)));
  return true;
}

const std::vector<const OpDef*>& AllOps() { return Registry(); }

const OpDef& OpNamed(std::string_view name) {
  for (const OpDef* op : AllOps()) {
    if (name == op->name) return *op;
  }
  Fail(Status::Code::kInvalidArgument, "There is no such op. Received: ", name);
}

Status Op::Make(std::string_view name, const NamedTexts& attributes, Op* op) {
  return Guarded([&] {
    op->def_ = &OpNamed(name);
    op->attributes_ = Attributes(op->def_->attributes, attributes);
    op->def_->check(op->attributes_);
  });
}

DType Op::TypeOf(const TensorDef& tensor) const {
  return attributes_.Has(tensor.type) ? attributes_.Type(tensor.type) : TypeNamed(tensor.type);
}

Status Op::Infer(const PartialShapes& inputs, PartialShapes* outputs) const {
  Status status = Guarded([&] {
    Require(inputs.size() == def_->inputs.size(), def_->name, " takes ", def_->inputs.size(),
            " inputs. Received: ", inputs.size());
  });
  if (!status.ok()) return status;
  status = Guarded([&] {
    *outputs = def_->infer(attributes_, inputs);
    for (const PartialShapes* shapes : {&inputs, &std::as_const(*outputs)}) {
      for (const PartialShape& shape : *shapes) {
        if (shape) CheckElements(*shape);
      }
    }
  });
  if (!status.ok()) status.message += ". Received: " + Received(*this, inputs);
  return status;
}

}  // namespace tfops
