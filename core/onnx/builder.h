#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <maskwright/core/array.h>

namespace onnx {
class ModelProto;
}

namespace maskwright::exporting {

/// The numbers are ONNX's.
enum class Type {
  kFloat = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kHalf = 10
};

struct Value {
  std::string name;  // Empty stands for an optional input that is left out.
  Type type = Type::kFloat;
};

using Values = std::vector<Value>;
using Ints = std::vector<int64_t>;

/// A value together with its shape, at the batch size of the export.
struct Shaped {
  Value value;
  Ints shape;
};

using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Ints>>;

inline constexpr const char* kPluginDomain = "trt.plugins";

/// Appends nodes to an ONNX graph.
class Builder {
 public:
  explicit Builder(int opset);
  ~Builder();

  /// What follows is named SCOPE/OPERATOR, numbered where that repeats. So a tensor has the same
  /// name at every precision, which lets one export's calibration cache serve another.
  void enter(std::string scope) { scope_ = std::move(scope); }

  Value input(const std::string& name, const Ints& shape, Type type = Type::kFloat);
  /// Makes what follows take a batch of any size. Shapes are still given as for `images`, the
  /// input, and `declared` says whether the file's own inputs and outputs leave the size open.
  void free_batch(const Shaped& images, bool declared);
  void output(const std::string& name, const Value& value, const Ints& shape);

  Value constant(Type type, const Ints& shape, std::string_view bytes);
  /// float32 numbers, stored as `type`: kFloat or kHalf.
  Value weights(const Array& array, Type type);
  /// An empty shape makes a list.
  Value floats(const std::vector<float>& numbers, Ints shape = {});
  Value ints(const Ints& numbers, Ints shape = {});
  Value scalar(float number);
  Value index(int64_t number);
  /// 0, step, 2 step and so on, as many as fill `shape`.
  Value range(const Ints& shape, int64_t step = 1);
  /// The same as int64 [rows, 1], where `rows` grows with the batch.
  Value row_range(int64_t rows, int64_t step = 1);
  /// float32 [rows, columns] of one number, where `rows` grows with the batch.
  Value filled(float number, int64_t rows, int64_t columns);

  /// An operator with one output, whose type follows from the inputs.
  Value op(const std::string& kind, const Values& inputs, const Attributes& attributes = {});
  Values node(const std::string& kind, const Values& inputs, const Attributes& attributes,
              const std::vector<Type>& outputs, const std::string& domain = {});

  /// Casts a value to each type at most once.
  Value cast(const Value& x, Type type);
  /// The first size grows with the batch. Beside a -1, it must be that of `x`.
  Value reshape(const Value& x, const Ints& shape);
  Value slice(const Value& x, int64_t axis, int64_t begin, int64_t end);
  Value gather(const Value& x, const Value& indices, int64_t axis = 0);
  Value concat(const Values& parts, int64_t axis);

  [[nodiscard]] const onnx::ModelProto& model() const { return *model_; }

  /// The nodes that do arithmetic in FP32.
  [[nodiscard]] const std::vector<std::string>& float_nodes() const { return float_nodes_; }
  void keep_float_nodes(size_t first) { float_nodes_.resize(first); }

  /// Runs ONNX's checker and returns the file's bytes.
  [[nodiscard]] std::string finish(const std::map<std::string, std::string>& metadata);

 private:
  std::string fresh_name(const std::string& kind);

  std::unique_ptr<onnx::ModelProto> model_;
  std::string scope_;
  std::map<std::string, int> uses_;
  std::map<std::pair<std::string, Type>, Value> casts_;
  std::vector<std::string> float_nodes_;
  Shaped images_;        // Without a name unless the batch is free.
  Value image_numbers_;  // int64 [N, 1], once needed.
  bool declared_free_ = false;
};

}  // namespace maskwright::exporting
