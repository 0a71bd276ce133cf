#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>

namespace maskwright {

using namespace exporting;

namespace {

/// The best class or, with one channel, logit > 0. Its task writes the file's output.
struct Classify : Op {
  Role role() const override { return Role::kDecision; }
};

struct SelectClass : Op {
  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    Ints rows = step.inputs[0].shape;
    const int64_t classes = rows[1];
    rows.erase(rows.begin());
    rows[0] = -1;
    const Shaped& labels = step.inputs[1];
    const Value places =
        b.op("Add", {b.cast(labels.value, Type::kInt64),
                     b.reshape(b.row_range(step.inputs[0].shape[0], classes), labels.shape)});
    return {b.gather(b.reshape(step.input(), rows), places)};
  }

  Role role() const override { return Role::kDecision; }
};

}  // namespace

Tensor blocks::classify(const Tensor& logits) {
  const Tensor labels = logits.size(1) == 1 ? logits.select(1, 0) > 0 : logits.argmax(1);
  return recorded(Classify(), {logits}, labels.to(at::kByte).contiguous());
}

Tensor blocks::select_class(const Tensor& x, const Tensor& labels) {
  std::vector<int64_t> column(x.dim(), 1);
  column[0] = -1;
  std::vector<int64_t> spread = x.sizes().vec();
  spread[1] = 1;
  const Tensor own = x.gather(1, labels.flatten().to(at::kLong).view(column).expand(spread));
  return recorded(SelectClass(), {x, labels},
                  own.squeeze(1).unflatten(0, labels.sizes()).to(at::kFloat));
}

}  // namespace maskwright
