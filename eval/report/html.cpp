#include <algorithm>

#include <maskwright/core/text.h>
#include <maskwright/data/image/image.h>
#include <maskwright/eval/report/html.h>
#include <maskwright/eval/report/style.h>

namespace maskwright::report {
namespace {

constexpr int kJpegQuality = 82;

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string encoded;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - start);
    uint32_t group = 0;
    for (size_t i = 0; i < 3; ++i)
      group = group << 8U | (i < count ? static_cast<uint8_t>(bytes[start + i]) : 0U);
    for (size_t i = 0; i < 4; ++i)
      encoded += i <= count ? kDigits[group >> (18 - 6 * i) & 63U] : '=';
  }
  return encoded;
}

Html picture(std::string_view label, std::string_view name, const cv::Mat& rgb) {
  const std::string jpeg = encode_image(rgb, ".jpg", kJpegQuality);
  return html(
      R"(<div><img alt="{0}: {1}" width="{2}" height="{3}" src="data:image/jpeg;base64,{4}">)"
      "<small>{0}</small></div>",
      label, name, rgb.cols, rgb.rows, Html{base64(jpeg)});
}

}  // namespace

Html text(std::string_view plain) {
  Html escaped;
  for (const char c : to_utf8(plain)) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      escaped.markup += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped.markup += c;
    }
  }
  return escaped;
}

std::string points(double fraction) {
  return fraction >= 0 ? fmt::format("{:.1f}", 100 * fraction) : "–";
}

std::string grouped(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string counted(int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", grouped(count), count == 1 ? one : many);
}

Html section(std::string_view title, std::string_view lead, const Html& body) {
  return html("<section><h2>{}</h2><p class=\"lead\">{}</p>{}</section>\n", title, lead, body);
}

Html card(std::string_view title, const Html& body) {
  return html("<div class=\"card\">{}{}</div>\n",
              title.empty() ? Html{} : html("<h3>{}</h3>", title), body);
}

Html grid(const Html& cards) { return html(R"(<div class="grid">{}</div>)", cards); }

Html tile(std::string_view label, std::string_view value, std::string_view note) {
  return html(R"(<div class="card tile"><span>{}</span><b>{}</b><small>{}</small></div>)", label,
              value, note);
}

Html meter(double fraction, std::string_view label) {
  return html(R"(<span class="meter"><span><i style="width:{:.1f}%"></i></span><b>{}</b></span>)",
              fraction > 0 ? 100 * std::min(fraction, 1.0) : 0.0, label);
}

Html table(const std::vector<std::string>& heads, const std::vector<std::vector<Html>>& rows,
           size_t shown) {
  Html head;
  for (const std::string& name : heads) head += html("<th>{}</th>", name);
  Html body;
  for (size_t i = 0; i < rows.size(); ++i) {
    body += i < shown ? html("<tr>") : html(R"(<tr class="more">)");
    for (const Html& cell : rows[i]) body += html("<td>{}</td>", cell);
    body += html("</tr>\n");
  }
  const Html toggle =
      rows.size() > shown
          ? html(R"(<label><input type="checkbox"> Show all {}</label>)", rows.size())
          : Html{};
  return html(R"(<div class="rows"><div class="scroll"><table><thead><tr>{}</tr></thead>)"
              "<tbody>{}</tbody></table></div>{}</div>",
              head, body, toggle);
}

Html comparison(std::string_view name, std::string_view note, const cv::Mat& truth,
                const cv::Mat& prediction) {
  return html(
      R"(<figure class="card" tabindex="0"><figcaption><b>{}</b><small>{}</small></figcaption>)"
      "<div class=\"pair\">{}{}</div></figure>\n",
      name, note, picture("Truth", name, truth), picture("Prediction", name, prediction));
}

std::string render(const Page& page) {
  Html findings;
  for (const Html& finding : page.findings) findings += html("<li>{}</li>", finding);
  if (!page.findings.empty())
    findings = card("What to look at first", html("<ol>{}</ol>", findings));
  return html(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="generator" content="Maskwright report 1">
<title>{0} · Maskwright</title><style>{1}</style></head>
<body><header><small>Maskwright report</small><h1>{0}</h1><p class="lead">{2}</p></header>
<main><div class="tiles">{3}</div>{4}{5}</main></body></html>
)",
              page.title, Html{std::string(kStyle)}, page.subtitle, page.tiles, findings,
              page.sections)
      .markup;
}

}  // namespace maskwright::report
