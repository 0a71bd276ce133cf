#include <algorithm>

#include <maskwright/core/text.h>
#include <maskwright/eval/report/html.h>
#include <maskwright/eval/report/style.h>

namespace maskwright::report {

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

std::string render(const Page& page) {
  Html findings;
  for (const Html& finding : page.findings) findings += html("<li>{}</li>", finding);
  if (!page.findings.empty())
    findings = card("What to look at first", html("<ol>{}</ol>", findings));
  return html(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="generator" content="Maskwright {6} 1">
<title>{0} · Maskwright</title><style>{1}</style></head>
<body><header><small>Maskwright {6}</small><h1>{0}</h1><p class="lead">{2}</p></header>
<main><div class="tiles">{3}</div>{4}{5}</main></body></html>
)",
              page.title, Html{std::string(kStyle)}, page.subtitle, page.tiles, findings,
              page.sections, page.kind)
      .markup;
}

}  // namespace maskwright::report
