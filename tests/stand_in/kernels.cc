// Kernel launches. Nearly all only mark their output as not computed. The overflow checks give the answer
// that the test chose, and arithmetic on a few numbers is real, so that this answer reaches the loss scale.
#include <algorithm>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "stand_in.h"

namespace {
constexpr int64_t kMostComputed = 8;  // numbers in a tensor: the status register has eight
constexpr int kMostArguments = 32;
enum Type { kFloat = 0, kInt32 = 3, kUint8 = 4, kInt64 = 9, kDouble = 11, kBool = 12 };

size_t width(int type) {
  static const size_t widths[] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1};
  return type >= 0 && type <= kBool ? widths[type] : 2;
}

struct Tensor {
  int type = kFloat;
  int64_t count = 0;
  char *data = nullptr;
  bool on_host = false;
  int64_t rows = 1;
  std::vector<Tensor *> members;  // of a list
  char scalar[16];

  size_t bytes() const { return count * width(type); }

  template <class Use>
  void visit(int64_t i, Use use) const {
    if (type == kFloat) use(reinterpret_cast<float *>(data)[i]);
    if (type == kDouble) use(reinterpret_cast<double *>(data)[i]);
    if (type == kInt32) use(reinterpret_cast<int32_t *>(data)[i]);
    if (type == kInt64) use(reinterpret_cast<int64_t *>(data)[i]);
    if (type == kUint8) use(reinterpret_cast<uint8_t *>(data)[i]);
    if (type == kBool) use(reinterpret_cast<bool *>(data)[i]);
  }
  double at(int64_t i) const {
    double result = 0;
    if (count && (on_host || is_real(data, bytes()))) visit(i % count, [&](auto value) { result = value; });
    return result;
  }
  void fill(const std::function<double(int64_t)> &value) {
    std::vector<double> values;
    for (int64_t i = 0; i < count; ++i) values.push_back(value(i));
    memset(data, 0, bytes());
    for (int64_t i = 0; i < count; ++i) visit(i, [&](auto &place) { place = values[i]; });
    set_real(data, bytes(), true);
  }
  void forget() {
    if (data && !on_host) set_real(data, bytes(), false);
  }
};

using Tensors = std::vector<Tensor *>;
using Rule = double (*)(double, double, double);
#define RULE(expression) [](double a, double b, double c) -> double { return expression; }

// By ACLNN's name, less "aclnn" and "Inplace", and by ACLOP's. ACLNN's sums take a factor, c.
const auto &elementwise = *[] {
  const std::pair<const char *, Rule> rules[] = {
      {"Cast Identity TensorMove Reshape", RULE(a)},
      {"Copy Assign", RULE(b)},
      {"LogicalNot", RULE(!a)},
      {"LogicalAnd", RULE(a && b)},
      {"LogicalOr", RULE(a || b)},
      {"EqTensor EqScalar Equal", RULE(a == b)},
      {"NeTensor NeScalar NotEqual", RULE(a != b)},
      {"LeTensor LeScalar LessEqual", RULE(a <= b)},
      {"GeTensor GeScalar GreaterEqual", RULE(a >= b)},
      {"LtTensor LtScalar Less", RULE(a < b)},
      {"GtTensor GtScalar Greater", RULE(a > b)},
      {"SWhere Select SelectV2", RULE(a ? b : c)},
      {"Add Adds AddV2 AssignAdd", RULE(a + b * c)},
      {"Sub Subs", RULE(a - b * c)},
      {"Mul Muls", RULE(a * b)},
      {"Div Divs RealDiv", RULE(b ? a / b : 0)},
      {"Maximum", RULE(std::max(a, b))},
      {"Minimum", RULE(std::min(a, b))},
  };
  auto *by_name = new std::map<std::string, Rule>;
  for (auto [names, rule] : rules) {
    std::istringstream words(names);
    for (std::string name; words >> name;) (*by_name)[name] = rule;
  }
  return by_name;
}();

void compute(const std::string &name, const Tensors &inputs, Tensor &output) {
  const bool overflows = atoi(getenv("STAND_IN_OVERFLOW"));
  if (!output.data || output.count > kMostComputed) return output.forget();
  if (name == "AllFinite" || name == "NPUGetFloatStatusV2") return output.fill([&](int64_t) { return overflows; });
  if (name == "IsFinite") return output.fill([&](int64_t) { return !overflows; });
  if (inputs.empty()) return output.forget();
  const Tensor &first = *inputs[0];
  bool all = name == "All" || name == "ReduceAll", any = name == "Any" || name == "ReduceAny";
  if ((all || any) && first.count > kMostComputed)  // of a large IsFinite
    return output.fill([&](int64_t) { return any == overflows; });
  if ((all || any || name == "ReduceSum") && first.count <= kMostComputed && output.count == 1) {
    double sum = 0;
    for (int64_t i = 0; i < first.count; ++i) sum += first.at(i);
    return output.fill([&](int64_t) { return all ? sum == first.count : sum; });
  }
  auto rule = elementwise.find(name);
  if (rule == elementwise.end()) return output.forget();
  output.fill([&](int64_t i) {
    auto input = [&](size_t n) { return n < inputs.size() ? inputs[n]->at(i) : 1; };
    return rule->second(input(0), input(1), input(2));
  });
}

Tensors unlisted(const Tensors &tensors) {
  Tensors all;
  for (Tensor *tensor : tensors) {
    if (tensor->members.empty()) all.push_back(tensor);
    all.insert(all.end(), tensor->members.begin(), tensor->members.end());
  }
  return all;
}

// Joins and splits are taken to be along the first axis.
bool rearranges(const std::string &name) {
  for (auto known : {"Cat", "Stack", "Pack", "Unpack", "SplitTensor", "SplitWithSize"})
    if (name == known) return true;
  return false;
}

void run(const std::string &name, const Tensors &listed_inputs, const Tensors &listed_outputs) {
  Tensors inputs = unlisted(listed_inputs), outputs = unlisted(listed_outputs);
  int64_t total = 0;
  for (Tensor *input : inputs) {
    total += input->count;
    if (input->type == kUint8 && input->count > input->rows && is_real(input->data, input->bytes()))
      note_images(input->data, input->rows, input->count / input->rows);
  }
  std::vector<double> values;
  for (Tensor *input : rearranges(name) && total <= kMostComputed ? inputs : Tensors())
    for (int64_t i = 0; i < input->count; ++i) values.push_back(input->at(i));
  size_t next = 0;
  for (Tensor *output : outputs) {
    if (output->data && next + output->count <= values.size()) output->fill([&](int64_t) { return values[next++]; });
    else compute(name, inputs, *output);
  }
}

// Made for the next ACLNN call. Its arguments are found among these, as each kernel has its own signature.
thread_local Tensors made;

Tensor *shaped(int type, const int64_t *sizes, uint64_t rank) {
  auto *tensor = new Tensor{type, 1};
  for (uint64_t i = 0; i < rank; ++i) tensor->count *= std::max<int64_t>(sizes[i], 0);
  if (rank) tensor->rows = sizes[0];
  return tensor;
}

bool take(Tensor *tensor) {
  auto place = std::find(made.begin(), made.end(), tensor);
  return place != made.end() && (made.erase(place), true);
}
}  // namespace

CANN Tensor *aclCreateTensor(const int64_t *sizes, uint64_t rank, int type, const int64_t *, int64_t offset, int,
                             const int64_t *, uint64_t, char *data) {
  Tensor *tensor = made.emplace_back(shaped(type, sizes, rank));
  tensor->data = data ? data + offset * width(type) : nullptr;
  return tensor;
}
CANN Tensor *aclCreateScalar(const void *value, int type) {
  Tensor *tensor = made.emplace_back(new Tensor{type, 1, nullptr, true});
  tensor->data = static_cast<char *>(memcpy(tensor->scalar, value, width(type)));
  return tensor;
}
CANN Tensor *aclCreateTensorList(Tensor **members, uint64_t count) {
  auto *list = new Tensor;
  std::copy_if(members, members + count, std::back_inserter(list->members), take);
  return made.emplace_back(list);
}
CANN int aclDestroyTensor(Tensor *tensor) { return take(tensor), delete tensor, 0; }
CANN int aclDestroyScalar(Tensor *scalar) { return aclDestroyTensor(scalar); }
CANN int aclDestroyTensorList(Tensor *list) {
  for (Tensor *member : list ? list->members : Tensors()) delete member;
  return aclDestroyTensor(list);
}

// Each aclnnNameGetWorkspaceSize calls this. With MindSpore's cache off, one comes just before each launch.
extern "C" void prepare_aclnn(const char *kernel, Tensor *first, va_list rest) {
  Tensors tensors;
  for (int i = 0; i < kMostArguments && !made.empty(); ++i, first = va_arg(rest, Tensor *))
    if (take(first)) tensors.push_back(first);
  made.clear();
  if (tensors.empty()) return;
  std::string name = kernel;
  if (name.rfind("Inplace", 0) == 0) return run(name.substr(strlen("Inplace")), tensors, {tensors[0]});
  run(name, {tensors.begin(), tensors.end() - 1}, {tensors.back()});
}

CANN Tensor *aclCreateTensorDesc(int type, int rank, const int64_t *sizes) { return shaped(type, sizes, rank); }
CANN void aclDestroyTensorDesc(Tensor *description) { delete description; }
CANN char **aclCreateDataBuffer(char *data) { return new char *(data); }
CANN int aclDestroyDataBuffer(char **buffer) { return delete buffer, 0; }

CANN int aclopCompileAndExecute(const char *name, int input_count, Tensor **inputs, char ***input_data,
                                int output_count, Tensor **outputs, char ***output_data) {
  trace("aclop %s", name);
  for (int i = 0; i < input_count; ++i) inputs[i]->data = *input_data[i];
  for (int i = 0; i < output_count; ++i) outputs[i]->data = *output_data[i];
  run(name, {inputs, inputs + input_count}, {outputs, outputs + output_count});
  return 0;
}
CANN int aclopCompileAndExecuteV2(const char *, int, Tensor **, char ***, int, Tensor **, char ***)
    __attribute__((alias("aclopCompileAndExecute")));
