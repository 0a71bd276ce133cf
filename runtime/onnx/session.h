#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <maskwright/core/array.h>
#include <maskwright/core/predictor.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright::exporting {

/// A model loaded into ONNX Runtime, on the CPU.
class Session {
 public:
  virtual ~Session() = default;

  [[nodiscard]] virtual Metadata metadata() const = 0;

  /// Feeds the one float32 input and returns all outputs.
  [[nodiscard]] virtual Arrays run(const std::string& name, const Array& input) const = 0;
};

/// `file` names the model in messages.
[[nodiscard]] std::unique_ptr<Session> open_session(std::string_view bytes,
                                                    const std::filesystem::path& file);

/// `make_onnx_predictor` for a file that is not written yet.
[[nodiscard]] std::unique_ptr<Predictor> make_predictor(std::string_view bytes,
                                                        const std::filesystem::path& file);

}  // namespace maskwright::exporting
