// An op's attributes. They travel as text under their names, so no binding knows any of them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/types.h"

namespace tfops {

struct AttributeDef {
  // As text: "float32", "channels_last", "true", "3", "3,3" and "1e-4".
  enum class Kind { kType, kChoice, kBool, kInt, kInts, kReal };
  const char* name;
  Kind kind;
  const char* preset = nullptr;           // The default, if there is one.
  std::vector<std::string> choices = {};  // Of a type or a choice.
};

using NamedTexts = std::vector<std::pair<std::string, std::string>>;

TFOPS_EXPORT const char* NameOf(DType type);
// Throws for a name that no type has.
DType TypeNamed(std::string_view name);

// A value of the right kind for each of an op's attributes.
class TFOPS_EXPORT Attributes {
 public:
  struct Value {
    const AttributeDef* def;
    std::string text;
    std::vector<int64_t> ints = {};
    double real = 0;

    bool IsPreset() const { return def->preset && text == def->preset; }
  };

  Attributes() = default;
  // Throws if one is unknown, missing or misspelt.
  Attributes(const std::vector<AttributeDef>& defs, const NamedTexts& given);

  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  bool Is(std::string_view name, std::string_view choice) const { return At(name).text == choice; }
  bool Bool(std::string_view name) const { return Is(name, "true"); }
  int64_t Int(std::string_view name) const { return At(name).ints[0]; }
  const std::vector<int64_t>& Ints(std::string_view name) const { return At(name).ints; }
  double Real(std::string_view name) const { return At(name).real; }
  DType Type(std::string_view name) const { return TypeNamed(At(name).text); }

  const std::vector<Value>& values() const { return values_; }

 private:
  const Value* Find(std::string_view name) const;
  const Value& At(std::string_view name) const;

  std::vector<Value> values_;
};

}  // namespace tfops
