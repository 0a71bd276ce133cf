#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <maskwright/core/array.h>
#include <maskwright/core/predictor.h>
#include <maskwright/runtime/onnx/interface.h>

namespace maskwright::exporting {

struct SessionOptions {
  std::string device = "cpu";  // As a spec's.
  bool insist = true;          // Refuse a GPU that cannot be used, or else warn and take the CPU.
  int batch_size = 0;          // For a file with a free batch; 0 takes its own.
};

/// A model loaded into ONNX Runtime.
class Session {
 public:
  virtual ~Session() = default;

  [[nodiscard]] virtual Metadata metadata() const = 0;

  [[nodiscard]] virtual std::string device() const = 0;
  /// Feeds the one input, float32 or uint8, and returns all outputs.
  [[nodiscard]] virtual Arrays run(const std::string& name, const Array& input) const = 0;
};

/// `file` names the model in messages.
[[nodiscard]] std::unique_ptr<Session> open_session(std::string_view bytes,
                                                    const std::filesystem::path& file,
                                                    const SessionOptions& options = {});

/// `make_onnx_predictor` for a file that is not written yet.
[[nodiscard]] std::unique_ptr<Predictor> make_predictor(std::string_view bytes,
                                                        const std::filesystem::path& file,
                                                        const SessionOptions& options = {});

[[nodiscard]] std::unique_ptr<Predictor> open_export(const std::filesystem::path& file,
                                                     const SessionOptions& options);

}  // namespace maskwright::exporting
