#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include <maskwright/eval/report/history.h>

namespace maskwright::report {
namespace {

using Curves = std::map<std::string, std::vector<Point>>;

constexpr size_t kMostPoints = 200;
// A change in a score that is worth a remark.
constexpr double kNotable = 0.02;
// The same for a loss, as a share of it.
constexpr double kNotableRise = 0.1;
constexpr double kNotableFall = 0.05;

std::vector<Point> curve(const Curves& curves, const std::string& key) {
  const auto found = curves.find(key);
  return found == curves.end() ? std::vector<Point>{} : found->second;
}

// Means of neighbours: a long run's page stays small and its noise evens out.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t width = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> means;
  for (size_t start = 0; start < points.size(); start += width) {
    const size_t end = std::min(start + width, points.size());
    double sum = 0;
    for (size_t i = start; i < end; ++i) sum += points[i].y;
    means.push_back({points[end - 1].x, sum / static_cast<double>(end - start)});
  }
  return means;
}

// The first steps' losses can dwarf all the rest, so they may run off the top.
Html loss_chart(const std::vector<Series>& series) {
  double top = 0;
  for (const Series& line : series) {
    for (size_t i = line.points.size() / 25; i < line.points.size(); ++i) {
      top = std::max(top, line.points[i].y);
    }
  }
  return line_chart(series, {.x_label = "step", .y_max = top});
}

// An objective names its losses as it likes, so they are told by what they are not.
bool is_named_loss(const std::string& key) {
  static const std::set<std::string> kOthers{"step",          "epoch",         "loss",
                                             "learning_rate", "gradient_norm", "images_per_s",
                                             "seconds",       "skipped_steps", "unreadable_images"};
  return !kOthers.contains(key);
}

// The mean of the points around a step, as single batches are noisy.
double level_at(const std::vector<Point>& points, double step) {
  const auto reach = std::max<ptrdiff_t>(1, std::ssize(points) / 20);
  const ptrdiff_t at =
      std::min(std::ranges::lower_bound(points, step, {}, &Point::x) - points.begin(),
               std::ssize(points) - 1);
  const ptrdiff_t first = std::max<ptrdiff_t>(0, at + 1 - reach);
  double sum = 0;
  for (ptrdiff_t i = first; i <= at; ++i) sum += points[i].y;
  return sum / static_cast<double>(at + 1 - first);
}

bool training_improved(const History& history, double from, double to) {
  const std::vector<Point> losses = curve(history.training, "loss");
  return !losses.empty() && level_at(losses, to) < (1 - kNotableFall) * level_at(losses, from);
}

void add_finding(Page& page, const History& history, const std::string& label,
                 const std::vector<Point>& scores) {
  if (scores.size() < 2) return;
  const Point best = std::ranges::max(scores, {}, &Point::y);
  const Point last = scores.back();
  const Point before = scores[scores.size() - 2];
  if (best.y - last.y > kNotable) {
    const Html peak = html("{} peaked at step {:.0f} with {} and is now {}", label, best.x,
                           points(best.y), points(last.y));
    page.findings.insert(
        page.findings.begin(),
        training_improved(history, best.x, last.x)
            ? html("<b>The run overfits.</b> {}, while the training loss went on falling. Use the "
                   "best checkpoint, and add images or augmentation, or train for fewer steps.",
                   peak)
            : html("<b>{}</b>. The training loss has not fallen since, so try a lower "
                   "<code>train.learning_rate</code>.",
                   peak));
    return;
  }
  if (last.y - before.y > kNotable) {
    page.findings.push_back(
        html("<b>{} is still rising</b>: {} points since step {:.0f}. More steps should help.",
             label, points(last.y - before.y), before.x));
    return;
  }
  const std::vector<Point> losses = curve(history.evaluation, "val_loss");
  if (losses.empty()) return;
  const Point lowest = std::ranges::min(losses, {}, &Point::y);
  if (losses.back().y > (1 + kNotableRise) * lowest.y &&
      training_improved(history, lowest.x, losses.back().x)) {
    page.findings.insert(
        page.findings.begin(),
        html("<b>The run has begun to overfit.</b> The validation loss has risen from {:.3g} at "
             "step "
             "{:.0f} to {:.3g}, while the training loss went on falling. {} has held so far; more "
             "images will help it more than more steps.",
             lowest.y, lowest.x, losses.back().y, label));
  }
}

}  // namespace

History read_history(const std::filesystem::path& file) {
  History history;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const auto record = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.contains("step") || !record["step"].is_number()) continue;
    const auto step = record["step"].get<double>();
    Curves& curves = record.contains("loss") ? history.training : history.evaluation;
    for (const auto& [key, value] : record.items()) {
      if (!value.is_number() || !std::isfinite(value.get<double>())) continue;
      std::vector<Point>& points = curves[key];
      // A run that was resumed from an earlier checkpoint has taken some steps twice.
      while (!points.empty() && points.back().x >= step) points.pop_back();
      points.push_back({step, value.get<double>()});
    }
  }
  return history;
}

void add_history(Page& page, const History& history, const std::vector<Figure>& figures) {
  if (history.training.empty() && history.evaluation.empty()) return;
  Html cards =
      card("Loss", loss_chart({{"training", thinned(curve(history.training, "loss"))},
                               {"validation", curve(history.evaluation, "val_loss"), true}}));
  std::vector<Series> scores;
  for (const Figure& figure : figures) {
    std::vector<Point> points = curve(history.evaluation, figure.key);
    if (points.empty()) continue;
    if (scores.empty()) add_finding(page, history, figure.label, points);
    for (Point& point : points) point.y *= 100;
    scores.push_back({figure.label, std::move(points), true});
  }
  if (!scores.empty()) cards += card("Validation scores", line_chart(scores, {.x_label = "step"}));

  std::vector<Series> parts;
  for (const auto& [key, points] : history.training) {
    if (is_named_loss(key)) parts.push_back({key, thinned(points)});
  }
  Html details;
  if (parts.size() > 1) details += card("Parts of the loss", loss_chart(parts));
  if (history.training.contains("learning_rate")) {
    const Series rate{"learning rate", thinned(history.training.at("learning_rate"))};
    (parts.size() > 1 ? details : cards) +=
        card("Learning rate", line_chart({rate}, {.x_label = "step"}));
  }
  page.sections += section(
      "Training", "A validation loss that climbs while the training loss falls means overfitting.",
      grid(cards) + (details.markup.empty() ? Html{} : grid(details)));
}

}  // namespace maskwright::report
