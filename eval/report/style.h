#pragma once

#include <string_view>

namespace maskwright::report {

/// Classes c0 to c6 set `color` to the hues of a chart's series.
inline constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2130; --soft: #5d6678;
  --line: #e2e5eb; --accent: #2f62d9; --warm: #d9572b; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151c; --card: #1b1f29; --ink: #e8ebf1; --soft: #9aa3b5; --line: #2d3341;
    --accent: #6b96ff; --warm: #f5814f; }
}
.c0 { color: var(--accent); } .c1 { color: var(--warm); } .c2 { color: #14997a; }
.c3 { color: #a35bd1; } .c4 { color: #c99700; } .c5 { color: #d64c8b; } .c6 { color: #7b8598; }
* { box-sizing: border-box; }
body { max-width: 1160px; margin: 0 auto; padding: 32px clamp(12px, 3vw, 28px) 56px;
  background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, "Segoe UI", Arial, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
header > small { color: var(--accent); font-weight: 600; letter-spacing: .08em; text-transform: uppercase; }
h1 { margin: 0; font-size: 30px; line-height: 1.25; }
h2 { margin: 40px 0 0; font-size: 21px; }
h3 { margin: 0 0 8px; font-size: 15px; }
small { color: var(--soft); font-size: 12.5px; }
code { padding: 1px 4px; border-radius: 4px; background: var(--page); font-size: 13px; }
ol { margin: 0; padding-left: 22px; } li + li { margin-top: 6px; }
.lead { max-width: 78ch; margin: 4px 0 14px; color: var(--soft); }
.card { min-width: 0; margin: 0; padding: 16px; border: 1px solid var(--line); border-radius: 10px;
  background: var(--card); break-inside: avoid; }
section > .card + *, section > .grid + * { margin-top: 14px; }
.grid { display: grid; gap: 14px; grid-template-columns: repeat(auto-fit, minmax(min(100%, 330px), 1fr)); }
.grid:has(figure) { grid-template-columns: repeat(auto-fill, minmax(min(100%, 480px), 1fr)); }
.tiles { display: grid; gap: 14px; margin: 20px 0 14px; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.tile > * { display: block; } .tile span { color: var(--soft); } .tile b { font-size: 34px; line-height: 1.2; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 6px 0 6px 18px; text-align: right; white-space: nowrap; }
th { color: var(--soft); font-size: 12.5px; font-weight: 600; }
td { border-top: 1px solid var(--line); } td small { display: block; }
:is(th, td):first-child { min-width: 110px; padding-left: 0; text-align: left; white-space: normal; }
.more { display: none; } .rows:has(input:checked) .more { display: table-row; }
.rows > label { display: inline-block; margin-top: 8px; color: var(--accent); cursor: pointer; }
.meter { display: inline-flex; align-items: center; gap: 6px; }
.meter span { width: clamp(36px, 9vw, 110px); height: 8px; border-radius: 4px; background: var(--line); }
.meter i { display: block; height: 100%; border-radius: 4px; background: var(--accent); }
.meter b { min-width: 2.7em; }
pre { margin: 0; overflow-x: auto; font-size: 13px; }
svg { display: block; } .chart, .matrix { overflow: visible; } svg text { fill: var(--soft); font-size: 11px; }
.chart { width: 100%; max-width: 480px; margin: 0 auto; } .chart line { stroke: var(--line); }
polyline { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round; }
circle, polygon, rect { fill: currentColor; } polygon { opacity: .15; }
.spark { margin-left: auto; border: solid var(--line); border-width: 0 0 1px 1px; }
.legend { display: flex; justify-content: center; flex-wrap: wrap; gap: 0 14px; font-size: 12.5px; }
.legend i { display: inline-block; width: 12px; height: 3px; margin: 0 5px 3px 0; background: currentColor; }
.matrix { max-width: 100%; height: auto; margin: 0 auto; } .matrix path { stroke: var(--line); }
.matrix .count { fill: var(--ink); font-size: 12px; pointer-events: none; }
.viewer { --label: #2fe08a; --prediction: #45b5ff; --missed: #ffc800; --wrong: #ff3b4e; --ranked: #fff; }
figcaption > * { display: block; }
.switches { display: flex; flex-wrap: wrap; gap: 2px 12px; margin: 6px 0; font-size: 13px; }
.switches label { cursor: pointer; white-space: nowrap; } .switches input { margin: 0 4px 0 0; vertical-align: -2px; }
.viewer .legend { justify-content: start; margin-bottom: 6px; }
.viewer .legend i { height: 12px; margin-bottom: -1px; border: 1px solid #0006; border-radius: 3px; }
.label { color: var(--label); } .prediction { color: var(--prediction); }
.missed { color: var(--missed); } .wrong { color: var(--wrong); } .ranked { color: var(--ranked); }
.stage { position: relative; display: block; width: min(100%, 560px * var(--aspect)); margin: 0 auto;
  overflow: hidden; cursor: zoom-in; }
.stage img { display: block; width: 100%; height: auto; }
.stage svg { position: absolute; inset: 0; width: 100%; height: 100%; }
.stage g > :is(path, rect) { stroke: currentColor; stroke-width: 1.2; vector-effect: non-scaling-stroke; }
.stage g > path { fill: currentColor; fill-opacity: .16; fill-rule: evenodd; } .stage g > rect { fill: none; }
.stage .prediction > path { fill-opacity: 0; } .stage .missed > rect { stroke-dasharray: 6 3; }
.stage :is(.missed, .wrong, .ranked) > rect { stroke-width: 2; }
.stage .region.label > path { fill-opacity: .35; stroke: none; } .stage .region.prediction > path { stroke-width: 2; }
.stage .region:is(.missed, .wrong) > path { fill-opacity: .85; stroke: none; }
.stage g:not(.region):hover > path { fill-opacity: .45; }
.stage > span { position: absolute; padding: 0 3px; background: #0009; font-size: 11px; line-height: 1.3;
  white-space: nowrap; pointer-events: none; }
.stage > span.wrong { color: #ff939d; } .stage > .above { translate: 0 -100%; }
.viewer:has([name=labels]:not(:checked)) .stage .label,
.viewer:has([name=predictions]:not(:checked)) .stage .prediction,
.viewer:has([name=captions]:not(:checked)) .stage > span,
.viewer:has([name=mistakes]:checked) .stage .plain,
.viewer:has([name=full]:not(:checked)) .stage > .small { display: none; }
.viewer:has([name=full]:checked) { position: fixed; inset: 0; z-index: 1; display: flex; flex-direction: column;
  border-radius: 0; }
.viewer:has([name=full]:checked) .frame { overflow: auto; }
.viewer:has([name=full]:checked) .stage { width: var(--full); cursor: zoom-out; image-rendering: pixelated; }
@media print { body { background: none; } .more { display: table-row; } .rows > label { display: none; } }
)";

}  // namespace maskwright::report
