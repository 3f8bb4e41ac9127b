// Reads a node's attributes into the core's form. A `Node` is anything with TensorFlow's GetAttr.
#pragma once

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "bindings/tensorflow/binding.h"

namespace tfops::binding {

template <class Node>
absl::Status ReadAttribute(const Node& node, const AttributeDef& def, std::string* text) {
  const auto read = [&](auto value, auto spell) {
    TF_RETURN_IF_ERROR(node.GetAttr(def.name, &value));
    *text = spell(value);
    return absl::OkStatus();
  };
  switch (def.kind) {
    case AttributeDef::Kind::kType:
      return read(tf::DataType{}, [](tf::DataType type) { return NameOfType(type); });
    case AttributeDef::Kind::kBool:
      return read(false, [](bool value) { return value ? "true" : "false"; });
    case AttributeDef::Kind::kInt:
      return read(int64_t{}, [](int64_t value) { return absl::StrCat(value); });
    case AttributeDef::Kind::kInts:
      return read(std::vector<int64_t>{}, [](const auto& all) { return absl::StrJoin(all, ","); });
    default:
      return node.GetAttr(def.name, text);
  }
}

template <class Node>
absl::Status ReadOp(const OpDef& def, const Node& node, Op* op) {
  NamedTexts attributes;
  for (const AttributeDef& attribute : def.attributes) {
    TF_RETURN_IF_ERROR(
        ReadAttribute(node, attribute, &attributes.emplace_back(attribute.name, "").second));
  }
  return ToTensorFlow(Op::Make(def.name, attributes, op));
}

}  // namespace tfops::binding
