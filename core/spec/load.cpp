#include <maskwright/core/io/files.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec.h>
#include <maskwright/core/spec/builder.h>
#include <maskwright/core/spec/tao.h>
#include <maskwright/core/task.h>

namespace maskwright {
namespace fs = std::filesystem;
using namespace spec_detail;
namespace {

/// Settings that are valid but do nothing, which their writer cannot have meant.
void warn_of_idle_keys(Spec& spec) {
  Spec defaults;
  const std::vector<Field> originals = fields_of(defaults);
  const std::vector<Field> fields = fields_of(spec);

  for (size_t i = 0; i < fields.size(); ++i) {
    const std::string original = write_field(originals[i]);
    // A saved spec has a value for every `auto`, whatever its task.
    if (!applies(fields[i], spec) && original != "auto" && write_field(fields[i]) != original) {
      log_warning("{} has no effect with task: {}", fields[i].key, task<TaskTraits>(spec).name);
    }
  }
  if (!spec.train.decay_steps.empty() && spec.train.schedule != ScheduleKind::kStep) {
    log_warning("train.decay_steps has no effect unless train.schedule is step");
  }
}

}  // namespace

Spec load_spec(const fs::path& file, const std::vector<std::string>& overrides) {
  std::error_code error;
  if (const auto size = fs::file_size(file, error); !error && size > kMaxSpecBytes) {
    refuse("{}: is larger than the limit of {} bytes for a spec", file.string(), kMaxSpecBytes);
  }
  const std::string text = read_file(file);
  // A piped spec has no folder of its own.
  const Origin origin{file.string(), fs::is_regular_file(file)
                                         ? fs::canonical(fs::absolute(file).parent_path())
                                         : fs::current_path()};
  Spec spec;
  SpecBuilder builder(spec);
  const bool is_tao = !tao_task(text).empty();
  if (is_tao) {
    read_tao_spec(text, origin, overrides, builder);
  } else {
    builder.read(parse_yaml(text, origin.place), origin);
    builder.apply(overrides);
  }
  builder.check();
  warn_of_idle_keys(spec);
  spec.origins.files = {fs::absolute(file)};
  return spec;
}

void apply_overrides(Spec& spec, const std::vector<std::string>& overrides) {
  Spec changed = spec;
  SpecBuilder builder(changed);
  builder.apply(overrides);
  builder.check();
  spec = std::move(changed);
}

void validate(const Spec& spec) {
  Spec copy = spec;
  SpecBuilder(copy).check();
}

Spec parse_yaml_spec(const std::string& text, const fs::path& source) {
  Spec spec;
  SpecBuilder builder(spec);
  builder.read(parse_yaml(text, source.string()), {source.string(), {}});
  builder.check();
  spec.origins.files = {fs::current_path() / source};
  return spec;
}

}  // namespace maskwright
