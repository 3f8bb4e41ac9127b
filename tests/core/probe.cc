// Answers questions about parts of the core that no op of the package, or no host here, reaches.
#include <iostream>

#include "core/c_interface.h"
#include "core/call.h"
#include "core/host_memory.h"
#include "core/kernel_lists.h"
#include "cuda/device/architectures.h"

namespace tfops {

// An op unlike the package's: five inputs, and a result that follows the last of them.
struct ToyPlan : Plan {
  static constexpr char kFamily[] = "toy";
};

void ChooseForToy(const NamedTexts& attributes) {
  using Kind = AttributeDef::Kind;
  const TensorDef regions{"regions", "float32", "regions"};
  RegisterOps(
      {{"Toy",
        "toy",
        {{"a", "float32"}, {"b", "float32"}, {"c", "int64"}, {"d", "uint8", nullptr}, regions},
        {regions},
        {{"rate", Kind::kInt, "1"}, {"later", Kind::kInt, "1"}},
        [](const Attributes&) {},
        [](const Attributes&, const PartialShapes& inputs) { return PartialShapes{inputs[4]}; },
        [](const Attributes&, const PartialShapes&) { return std::make_unique<ToyPlan>(); }}});
  RegisterKernels<ToyPlan>("cuda", {{"fast", nullptr, "rate"}, {"general", nullptr}});
  Op op;
  Call call;
  ThrowIfFailed(Op::Make("Toy", attributes, &op));
  ThrowIfFailed(Call::Make(op, {{2}, {2}, {2}, {}, {7, 4}}, &call));
  std::cout << ChooseKernel("cuda", op, *call.plan()).name << ' ' << Listed{call.output(0)};
}

}  // namespace tfops

int main(int count, char** arguments) {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words[0] == "memory") {
    std::cout << tfops::HostMemoryBytes(words[1]);
  } else if (words[0] == "toy") {
    tfops::ChooseForToy({{words[1], words[2]}});
  } else {
    std::vector<int> built;
    for (size_t i = 4; i < words.size(); ++i) built.push_back(std::stoi(words[i]));
    std::cout << tfops::cuda::Serves(built, words[1], std::stoi(words[2]), words[3] == "True");
  }
}
