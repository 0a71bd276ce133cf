#include <CLI/CLI.hpp>

#include <algorithm>

#include <maskwright/cli/verbs.h>
#include <maskwright/core/log.h>

namespace maskwright::cli {

void describe_tao_deploy(CLI::App& app) {
  app.description("Tells which command takes the place of one of `tao deploy`.");
  app.allow_extras();
  app.callback([&app] {
    const std::vector<std::string> words = app.remaining();
    const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
    if (has("evaluate")) {
      refuse(
          "engines are not run here; score the file that the engine was built from: maskwright "
          "evaluate -m MODEL.onnx -e SPEC device=cuda");
    }
    if (has("inference")) {
      refuse(
          "engines are not run here; run the file that the engine was built from: maskwright "
          "inference -m MODEL.onnx -i IMAGES -o FOLDER device=cuda");
    }
    refuse(
        "`export` does the work of gen_trt_engine: maskwright export -m CHECKPOINT -o MODEL.onnx "
        "--graph static --data_type fp16 --engine_file MODEL.engine");
  });
}

}  // namespace maskwright::cli
