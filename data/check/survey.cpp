#include <maskwright/core/task.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/check/survey.h>
#include <maskwright/data/reading.h>

namespace maskwright {

Survey Survey::only(const std::vector<uint8_t>& keep) const {
  Survey kept;
  for (size_t i = 0; i < keep.size(); ++i) {
    if (keep[i] == 0) continue;
    kept.prints.push_back(prints[i]);
    kept.presences.push_back(presences[i]);
  }
  return kept;
}

Survey survey_images(const Spec& spec, Dataset& dataset, Faults& faults) {
  const size_t count = dataset.images.size();
  Survey survey{std::vector<Fingerprint>(count), std::vector<Presence>(count)};
  std::vector<uint8_t> sound(count);
  parallel_for(count, [&](size_t i) {
    const ImageRecord& image = dataset.images[i];
    std::string_view cause = "images that do not decode";
    try {
      survey.prints[i] = fingerprint(read_picture(image));
      cause = "masks that do not decode";
      survey.presences[i] = task<TaskData>(spec).presence(dataset, image);
      sound[i] = 1;
    } catch (const InputError& error) {
      faults.error(cause, "{}", error.what());
    }
  });
  keep_images(dataset, sound);
  return survey.only(sound);
}

}  // namespace maskwright
