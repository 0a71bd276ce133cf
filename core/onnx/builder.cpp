#include <onnx/checker.h>
#include <onnx/onnx_pb.h>
#include <opencv2/core.hpp>

#include <algorithm>
#include <climits>
#include <numeric>
#include <set>
#include <utility>

#include <maskwright/core/log.h>
#include <maskwright/core/onnx/builder.h>
#include <maskwright/core/onnx/integrity.h>

namespace maskwright::exporting {
namespace {

constexpr int kIrVersion = 8;  // The one that came with opsets 16 and 17.

template <typename T>
std::string_view bytes_of(const T* numbers, size_t count) {
  return {reinterpret_cast<const char*>(numbers), count * sizeof(T)};
}

void describe(onnx::ValueInfoProto& info, const std::string& name, Type type, const Ints& shape) {
  info.set_name(name);
  auto& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type));
  for (const int64_t size : shape) tensor.mutable_shape()->add_dim()->set_dim_value(size);
}

void leave_batch_open(onnx::ValueInfoProto& info) {
  info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_dim_param("N");
}

void set_value(onnx::AttributeProto& attribute, int64_t value) {
  attribute.set_type(onnx::AttributeProto::INT);
  attribute.set_i(value);
}

void set_value(onnx::AttributeProto& attribute, float value) {
  attribute.set_type(onnx::AttributeProto::FLOAT);
  attribute.set_f(value);
}

void set_value(onnx::AttributeProto& attribute, const std::string& value) {
  attribute.set_type(onnx::AttributeProto::STRING);
  attribute.set_s(value);
}

void set_value(onnx::AttributeProto& attribute, const Ints& values) {
  attribute.set_type(onnx::AttributeProto::INTS);
  attribute.mutable_ints()->Add(values.begin(), values.end());
}

Type result_type(const std::string& kind, const Values& inputs) {
  if (kind == "Equal" || kind == "Greater" || kind == "Less") return Type::kBool;
  if (kind == "ArgMax" || kind == "NonMaxSuppression") return Type::kInt64;
  if (kind == "QuantizeLinear") return Type::kInt8;
  if (kind == "DequantizeLinear") return Type::kFloat;
  return inputs.at(kind == "Where" ? 1 : 0).type;
}

bool does_arithmetic(const std::string& kind) {
  static const std::set<std::string> kKinds{
      "Add",           "Sub",        "Mul",     "Div",      "Exp",  "Min",
      "Max",           "ReduceSum",  "Softmax", "RoiAlign", "Conv", "Gemm",
      "ConvTranspose", "ReduceMean", "Sqrt",    "MatMul",   "Erf"};
  return kKinds.contains(kind);
}

void import_opset(onnx::ModelProto& model, const std::string& domain, int version) {
  for (const auto& opset : model.opset_import()) {
    if (opset.domain() == domain) return;
  }
  auto& opset = *model.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

}  // namespace

Builder::Builder(int opset) : model_(std::make_unique<onnx::ModelProto>()) {
  model_->set_ir_version(kIrVersion);
  model_->set_producer_name("maskwright");
  model_->mutable_graph()->set_name("maskwright");
  import_opset(*model_, "", opset);
}

Builder::~Builder() = default;

std::string Builder::fresh_name(const std::string& kind) {
  const std::string name = scope_ + "/" + kind;
  const int earlier = uses_[name]++;
  return earlier == 0 ? name : fmt::format("{}_{}", name, earlier);
}

Value Builder::input(const std::string& name, const Ints& shape, Type type) {
  describe(*model_->mutable_graph()->add_input(), name, type, shape);
  return {name, type};
}

void Builder::free_batch(const Shaped& images, bool declared) {
  images_ = images;
  declared_free_ = declared;
  if (declared) leave_batch_open(*model_->mutable_graph()->mutable_input(0));
}

void Builder::output(const std::string& name, const Value& value, const Ints& shape) {
  op("Identity", {value});
  auto& graph = *model_->mutable_graph();
  graph.mutable_node()->rbegin()->set_output(0, name);
  describe(*graph.add_output(), name, value.type, shape);
  if (declared_free_) leave_batch_open(*graph.mutable_output()->rbegin());
}

Value Builder::constant(Type type, const Ints& shape, std::string_view bytes) {
  auto& tensor = *model_->mutable_graph()->add_initializer();
  tensor.set_name(fresh_name("constant"));
  tensor.set_data_type(static_cast<int>(type));
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
  tensor.set_raw_data(bytes.data(), bytes.size());
  return {tensor.name(), type};
}

Value Builder::weights(const Array& array, Type type) {
  const auto numbers = array.as<float>();
  if (type == Type::kFloat) {
    return constant(type, array.shape, bytes_of(numbers.data(), numbers.size()));
  }
  cv::Mat halves;
  cv::Mat(1, static_cast<int>(numbers.size()), CV_32F, numbers.data()).convertTo(halves, CV_16F);
  return constant(type, array.shape, bytes_of(halves.ptr<uint16_t>(), numbers.size()));
}

Value Builder::floats(const std::vector<float>& numbers, Ints shape) {
  if (shape.empty()) shape = {std::ssize(numbers)};
  return constant(Type::kFloat, shape, bytes_of(numbers.data(), numbers.size()));
}

Value Builder::ints(const Ints& numbers, Ints shape) {
  if (shape.empty()) shape = {std::ssize(numbers)};
  return constant(Type::kInt64, shape, bytes_of(numbers.data(), numbers.size()));
}

Value Builder::scalar(float number) { return constant(Type::kFloat, {}, bytes_of(&number, 1)); }

Value Builder::index(int64_t number) { return constant(Type::kInt64, {}, bytes_of(&number, 1)); }

Value Builder::range(const Ints& shape, int64_t step) {
  Ints numbers(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{}));
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = i * step;
  return ints(numbers, shape);
}

Value Builder::row_range(int64_t rows, int64_t step) {
  if (images_.value.name.empty()) return range({rows, 1}, step);
  if (image_numbers_.name.empty()) {
    // Counted from the input's numbers, as runtimes would compute a Shape on the host.
    const std::string scope = std::exchange(scope_, "batch");
    const Value corner =
        op("Slice", {images_.value, ints({0, 0, 0}), ints({1, 1, 1}), ints({1, 2, 3})});
    const Value column = reshape(corner, {-1, 1});
    const Value ones = op("Where", {op("Less", {column, column}), scalar(0), scalar(1)});
    image_numbers_ =
        cast(op("CumSum", {ones, index(0)}, {{"exclusive", int64_t{1}}}), Type::kInt64);
    scope_ = scope;
  }
  const int64_t each = rows / images_.shape[0];
  const Value first = op("Mul", {image_numbers_, index(each * step)});
  return each == 1 ? first : reshape(op("Add", {first, range({1, each}, step)}), {rows, 1});
}

Value Builder::filled(float number, int64_t rows, int64_t columns) {
  const Value column = op("Add", {cast(row_range(rows, 0), Type::kFloat), scalar(number)});
  return op("Expand", {column, ints({1, columns})});
}

Values Builder::node(const std::string& kind, const Values& inputs, const Attributes& attributes,
                     const std::vector<Type>& outputs, const std::string& domain) {
  auto& node = *model_->mutable_graph()->add_node();
  node.set_name(fresh_name(kind));
  node.set_op_type(kind);
  if (!domain.empty()) {
    node.set_domain(domain);
    import_opset(*model_, domain, 1);
  }
  for (const Value& input : inputs) node.add_input(input.name);
  for (const auto& [name, value] : attributes) {
    auto& attribute = *node.add_attribute();
    attribute.set_name(name);
    std::visit([&](const auto& held) { set_value(attribute, held); }, value);
  }
  Values made;
  for (const Type type : outputs) {
    made.push_back({fmt::format("{}.{}", node.name(), made.size()), type});
    node.add_output(made.back().name);
  }
  if (outputs.front() == Type::kFloat && does_arithmetic(kind)) float_nodes_.push_back(node.name());
  return made;
}

Value Builder::op(const std::string& kind, const Values& inputs, const Attributes& attributes) {
  return node(kind, inputs, attributes, {result_type(kind, inputs)}).front();
}

Value Builder::cast(const Value& x, Type type) {
  if (x.type == type) return x;
  Value& made = casts_[{x.name, type}];
  if (made.name.empty()) made = node("Cast", {x}, {{"to", static_cast<int64_t>(type)}}, {type})[0];
  return made;
}

Value Builder::reshape(const Value& x, const Ints& shape) {
  Ints sizes = shape;
  if (!images_.value.name.empty() && !sizes.empty() && sizes[0] > 0)
    sizes[0] = std::ranges::count(sizes, -1) > 0 ? 0 : -1;
  return op("Reshape", {x, ints(sizes)});
}

Value Builder::slice(const Value& x, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {x, ints({begin}), ints({end}), ints({axis})});
}

Value Builder::gather(const Value& x, const Value& indices, int64_t axis) {
  return op("Gather", {x, indices}, {{"axis", axis}});
}

Value Builder::concat(const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : op("Concat", parts, {{"axis", axis}});
}

std::string Builder::finish(const std::map<std::string, std::string>& metadata) {
  for (const auto& [key, value] : metadata) {
    auto& entry = *model_->add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (model_->ByteSizeLong() > INT_MAX) {
    refuse("the model takes {} MB and an ONNX file holds at most 2 GB; prune it or export FP16",
           model_->ByteSizeLong() / 1'000'000);
  }
  onnx::checker::check_model(*model_);
  return with_checksum(model_->SerializeAsString());
}

}  // namespace maskwright::exporting
