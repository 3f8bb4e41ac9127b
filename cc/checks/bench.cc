// Times kernels without TensorFlow, for tuning and profiling. `make bench` gives the real figures.
//
//   core_bench cpu|cuda < cases
//
// Each line is: op type layout batch channels side size stride padding [spatial axes]
//   op      lrn, within, max, avg, stochastic, inference (stochastic pooling's) or pad
//   stride  for LRN, beta in hundredths
//   type    f16, bf16, f32 or f64
//   layout  last or first
// Pooling is in ceil mode. Times are also given as multiples of the floor, as in the benchmark.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "checks/call.h"

namespace tfops::checks {
namespace {

class Timed {
 public:
  Timed(const Attributes& attributes, OpKind kind, const Shape& image, Device device)
      : device_(device), call_(Prepared(attributes, kind, image)), invocation_(call_, device) {
    std::mt19937 engine(1);
    for (size_t i = 0; i < invocation_.inputs.size(); ++i) {
      const Element element = call_.op->inputs[i].element;
      const bool offset = element == Element::kOffset;
      const int64_t values = offset ? call_.plan.geometry.WindowCells() : 256;
      Bytes pattern;
      for (int n = 0; n < 10007; ++n) {
        Append((engine() % values) / (offset ? 1.0 : 256.0), attributes.TypeOf(element), &pattern);
      }
      invocation_.inputs[i]->Fill(pattern);
    }
  }

  const Geometry& geometry() const { return call_.plan.geometry; }

  double Milliseconds() const {
    const int repeats = device_ == Device::kCuda ? 10 : 1;  // Hides the wait for the GPU.
    Threads workers(std::thread::hardware_concurrency());
    Synchronize(device_);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) {
      if (const Status status = invocation_.Run(workers); !status.ok()) throw status;
    }
    Synchronize(device_);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
               .count() /
           repeats;
  }

 private:
  static Call Prepared(const Attributes& attributes, OpKind kind, const Shape& image) {
    Call call{nullptr, attributes, {}, {}};
    if (const Status status = call.Prepare(kind, image); !status.ok()) throw status;
    return call;
  }

  const Device device_;
  const Call call_;
  const Invocation invocation_;
};

double Median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

void Measure(const std::string& line, Device device) {
  using K = OpKind;
  static const std::map<std::string, std::pair<K, K>> ops = {
      {"lrn", {K::kLrn, K::kLrnGrad}},
      {"within", {K::kLrn, K::kLrnGrad}},
      {"max", {K::kMaxPoolWithOffsets, K::kPoolGradFromOffsets}},
      {"avg", {K::kAvgPool, K::kAvgPoolGrad}},
      {"stochastic", {K::kStochasticPool, K::kPoolGradFromOffsets}},
      {"inference", {K::kStochasticPoolInference, K::kStochasticPoolInferenceGrad}},
      {"pad", {K::kZeroPad, K::kZeroPadGrad}}};
  static const std::map<std::string, DType> types = {{"f16", DType::kFloat16},
                                                     {"bf16", DType::kBFloat16},
                                                     {"f32", DType::kFloat32},
                                                     {"f64", DType::kFloat64}};
  std::string op, type, layout;
  int64_t batch, channels, side, size, stride, padding;
  std::istringstream words(line);
  words >> op >> type >> layout >> batch >> channels >> side >> size >> stride >> padding;
  Require(words && ops.count(op) && types.count(type) && batch > 0 && channels > 0,
          "Not a case: ", line);

  int axes = 2;
  if (int given; words >> given) axes = Min(Max(given, 1), kAxes);

  Attributes a;
  a.value_type = types.at(type);
  a.offset_type = std::pow(size, axes) > kMaxByteOffsetCells ? DType::kInt64 : DType::kUInt8;
  a.channels_first = layout == "first";
  a.pool_size.assign(axes, size), a.strides.assign(axes, stride),
      a.paddings.assign(2 * axes, padding);
  a.ceil_mode = true;
  a.within_channel = op == "within";
  a.before = (size - 1) / 2, a.after = size / 2;
  a.scale = 0.2, a.beta = stride / 100.0, a.k = 1;
  Shape image(axes + 2, side);
  image[0] = batch, image[a.channels_first ? 1 : axes + 1] = channels;
  const Timed forward(a, ops.at(op).first, image, device);
  const Timed backward(a, ops.at(op).second, image, device);
  const int64_t input = forward.geometry().InputElements() * SizeOf(a.value_type);
  const int64_t output = forward.geometry().OutputElements() * SizeOf(a.value_type);
  // Padding by nothing is a copy.
  Attributes none;
  none.paddings.assign(2, 0);
  const Timed copy(none, K::kZeroPad, {CeilDiv<int64_t>(input, 4096), 1, 1024}, device);

  std::vector<double> copies, forwards, backwards;
  for (int sample = 0; sample < (device == Device::kCuda ? 3 : 11); ++sample) {
    copies.push_back(copy.Milliseconds());
    forwards.push_back(forward.Milliseconds());
    backwards.push_back(backward.Milliseconds());
  }
  const double per_byte = Median(copies) / (2 * input);
  const double there = Median(forwards), back = Median(backwards);
  const double floor_there = per_byte * (input + output);
  const double floor_back = floor_there + (ops.at(op).first == K::kLrn ? per_byte * input : 0);
  std::printf("%-40s %5.0f GB/s %7.3f %7.3f ms %5.2f %5.2f both %5.2f\n", line.c_str(),
              1e-6 / per_byte, there, back, there / floor_there, back / floor_back,
              (there + back) / (floor_there + floor_back));
}

}  // namespace
}  // namespace tfops::checks

int main(int count, char** arguments) {
  using tfops::Device;
  const std::string device = count == 2 ? arguments[1] : "";
  const tfops::Status status = tfops::Guarded([&] {
    tfops::Require(device == "cpu" || device == "cuda", "usage: core_bench cpu|cuda < cases");
    if (const char* name = std::getenv("TFOPS_CPU_ISA")) {
      tfops::Require(tfops_select_instruction_set(name), "No such instruction set here: ", name);
    }
    for (std::string line; std::getline(std::cin, line);) {
      tfops::checks::Measure(line, device == "cpu" ? Device::kCpu : Device::kCuda);
    }
  });
  if (!status.ok()) std::cerr << status.message << '\n';
  return !status.ok();
}
