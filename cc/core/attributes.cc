#include "core/attributes.h"

#include <locale.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/error.h"

namespace tfops {
namespace {

using Kind = AttributeDef::Kind;

// In the order of DType.
constexpr const char* kTypeNames[] = {"float16", "bfloat16", "float32",
                                      "float64", "uint8",    "int64"};

bool ParseInts(std::string_view text, std::vector<int64_t>* values) {
  for (const char *next = text.data(), *end = next + text.size(); next < end;) {
    if (!values->empty() && *next++ != ',') return false;
    const auto [stop, error] = std::from_chars(next, end, values->emplace_back());
    if (error != std::errc{}) return false;
    next = stop;
  }
  return true;
}

bool ParseReal(const std::string& text, double* value) {
  // The program's own locale may write a decimal comma.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end;
  *value = strtod_l(text.c_str(), &end, plain);
  return !text.empty() && end == text.c_str() + text.size();
}

Attributes::Value Parse(const AttributeDef& def, const std::string& text) {
  Attributes::Value value{&def, text};
  const auto require = [&](bool condition, const auto& wanted) {
    Require(condition, "`", def.name, "` must ", wanted, ". Received: ", def.name, "='", text, "'");
  };
  if (def.kind == Kind::kReal) {
    require(ParseReal(text, &value.real), "spell a number");
  } else if (def.kind == Kind::kInts) {
    require(ParseInts(text, &value.ints), "be integers with commas between them");
  } else if (def.kind == Kind::kInt) {
    require(ParseInts(text, &value.ints) && value.ints.size() == 1, "be an integer");
  } else if (def.kind == Kind::kBool) {
    require(text == "true" || text == "false", "be 'true' or 'false'");
  } else if (std::count(def.choices.begin(), def.choices.end(), text) == 0) {
    std::string wanted;
    for (const std::string& choice : def.choices) {
      wanted += (wanted.empty() ? "be '" : " or '") + choice + "'";
    }
    require(false, wanted);
  }
  return value;
}

}  // namespace

const char* NameOf(DType type) { return kTypeNames[static_cast<int>(type)]; }

DType TypeNamed(std::string_view name) {
  const auto found = std::find(std::begin(kTypeNames), std::end(kTypeNames), name);
  Require(found != std::end(kTypeNames), "The kernels take no such type. Received: ", name);
  return static_cast<DType>(found - kTypeNames);
}

Attributes::Attributes(const std::vector<AttributeDef>& defs, const NamedTexts& given) {
  values_.reserve(defs.size());
  for (const AttributeDef& def : defs) {
    const auto found = std::find_if(given.begin(), given.end(),
                                    [&](const auto& entry) { return entry.first == def.name; });
    Require(found != given.end() || def.preset, "The attribute `", def.name, "` is missing.");
    values_.push_back(Parse(def, found != given.end() ? found->second : def.preset));
  }
  for (const auto& [name, text] : given) {
    Require(Has(name), "The op has no such attribute. Received: ", name, "='", text, "'");
  }
}

const Attributes::Value* Attributes::Find(std::string_view name) const {
  for (const Value& value : values_) {
    if (name == value.def->name) return &value;
  }
  return nullptr;
}

const Attributes::Value& Attributes::At(std::string_view name) const {
  const Value* const value = Find(name);
  if (!value) Fail(Status::Code::kInternal, "The op does not describe `", name, "`.");
  return *value;
}

}  // namespace tfops
