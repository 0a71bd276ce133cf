#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/json.h>

namespace maskwright {
namespace {

double number_of(Json value, const char* key, const Drawing& drawing) {
  const std::optional<double> number = json_number(value);
  if (!number) {
    drawing.fail(fmt::format("has {} in its {}, where a number belongs", json_excerpt(value), key));
  }
  return *number;
}

simdjson::dom::array list_in(const MaybeJson& object, const char* key, const Drawing& drawing) {
  const MaybeJson value = member(object, key);
  simdjson::dom::array list;
  if (!value || value->get(list)) drawing.fail(fmt::format("has no list of {}", key));
  return list;
}

}  // namespace

double number_in(const MaybeJson& object, const char* key, const Drawing& drawing) {
  const MaybeJson value = member(object, key);
  if (!value) drawing.fail(fmt::format("has no {}", key));
  return number_of(*value, key, drawing);
}

std::vector<double> numbers_in(const MaybeJson& object, const char* key, const Drawing& drawing) {
  std::vector<double> numbers;
  for (const Json value : list_in(object, key, drawing)) {
    numbers.push_back(number_of(value, key, drawing));
  }
  return numbers;
}

Points points_in(const MaybeJson& object, const Drawing& drawing) {
  Points points;
  for (const Json value : list_in(object, "points", drawing)) {
    simdjson::dom::array pair;
    if (value.get(pair) || pair.size() != 2) {
      drawing.fail(fmt::format("has {} in its points, where [x, y] belongs", json_excerpt(value)));
    }
    const double x = number_of(*pair.begin(), "points", drawing);
    points.emplace_back(x, number_of(*++pair.begin(), "points", drawing));
  }
  return points;
}

double number_or_zero(const MaybeJson& object, const char* key) {
  const MaybeJson value = member(object, key);
  return value ? json_number(*value).value_or(0) : 0;
}

}  // namespace maskwright
