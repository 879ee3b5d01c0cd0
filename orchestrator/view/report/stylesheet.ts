/** The report's stylesheet. Each status and log entry kind is a CSS class that sets `--accent-color`. */
import { Markup } from "./markup.ts";

export const REPORT_STYLESHEET: Markup = new Markup(`
:root { color-scheme: light dark; --page-background: light-dark(#f6f7f9, #111418); --card-background: light-dark(#fff, #1a1e24);
  --text-color: light-dark(#1c2128, #e2e6eb); --muted-color: light-dark(#5d6773, #97a1ad); --border-color: light-dark(#d9dee4, #313842);
  --accent-color: var(--muted-color); }
.closed, .finished, .check { --accent-color: light-dark(#1a7f45, #56c982); }
.blocked, .question, .concern, .stuck, .stopped, .interrupted, .paused, .prompt { --accent-color: light-dark(#9a6400, #e5b143); }
.working, .landing, .running, .call, .load { --accent-color: light-dark(#1668c8, #6cb0f8); }
.failed, .failure, .error, .killed { --accent-color: light-dark(#c72f36, #f57e7e); }
.waiting, .ready, .held, .event, .result, .thinking, .text { --accent-color: var(--muted-color); }
.log-entry.error { --accent-color: light-dark(#c72f36, #f57e7e); }
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 2rem 1rem 4rem; max-width: 72rem; background: var(--page-background); color: var(--text-color);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: .1rem 0 .4rem; font-size: 1.7rem; line-height: 1.25; }
h2 { margin: 2.2rem 0 .6rem; font-size: 1.15rem; }
h3 { margin: 0; font-size: 1rem; }
p { margin: .35rem 0; }
a { color: inherit; }
code, pre { font: 13px/1.45 ui-monospace, monospace; }
pre { margin: .25rem 0 0; white-space: pre-wrap; }
small, .note, dt { color: var(--muted-color); font-size: 13px; }
.card { margin: .5rem 0; padding: .75rem 1rem; border: 1px solid var(--border-color); border-radius: 8px; background: var(--card-background); }
.action-item { border-left: 4px solid var(--accent-color); }
.card:target { outline: 2px solid var(--accent-color); }
.badge { padding: .1rem .55rem; border-radius: 1rem; color: var(--accent-color); font-size: 13px; font-weight: 600;
  white-space: nowrap; background: color-mix(in srgb, var(--accent-color) 13%, transparent); }
.head { display: flex; flex-wrap: wrap; gap: .2rem .6rem; align-items: baseline; }
.head small { margin-left: auto; }
.progress { display: flex; gap: 2px; height: 10px; margin: .7rem 0; border-radius: 5px; overflow: hidden; }
.progress i { background: var(--accent-color); }
.progress :is(.waiting, .ready, .held) { background: var(--border-color); }
dl { display: grid; grid-template-columns: 5.5rem 1fr; gap: .15rem .75rem; align-items: baseline; margin: .4rem 0; font-size: 14px; }
dd { margin: 0; white-space: pre-line; }
dd b { color: var(--accent-color); font-weight: 600; }
summary { cursor: pointer; color: var(--muted-color); font-size: 14px; }
.todo { content-visibility: auto; contain-intrinsic-size: auto 10rem; }
.log-entry { margin: .6rem 0 0; padding-left: .7rem; border-left: 2px solid var(--accent-color); }
.log-entry b { color: var(--accent-color); font-size: 13px; }
.log-entry pre { max-height: 24rem; overflow: auto; }
.thinking pre { color: var(--muted-color); font-style: italic; }
.timeline { display: grid; grid-template-columns: fit-content(10rem) 1fr; gap: 4px .8rem; align-items: center; font-size: 13px; }
.timeline small { display: block; }
.load { width: 100%; height: 40px; fill: var(--accent-color); border-bottom: 1px solid var(--border-color); margin-bottom: 4px; }
.track { position: relative; height: 26px; }
.bar { position: absolute; height: 100%; min-width: 2px; overflow: hidden; border-radius: 4px; white-space: nowrap;
  text-overflow: ellipsis; text-decoration: none; text-indent: 6px; line-height: 24px;
  box-shadow: inset 0 0 0 1px var(--accent-color); background: color-mix(in srgb, var(--accent-color) 16%, var(--card-background)); }
.bar { container-type: inline-size; }
@container (width < 2.5rem) { .bar span { display: none; } }
.bar i { position: absolute; bottom: 0; height: 4px; min-width: 2px; background: var(--accent-color); }
.ticks { display: flex; justify-content: space-between; border-top: 1px solid var(--border-color); color: var(--muted-color); }
.graph { max-height: 40rem; overflow: auto; }
.graph path { fill: none; stroke: var(--muted-color); }
.graph .to-parent { stroke-dasharray: 3 3; }
.graph rect { fill: color-mix(in srgb, var(--accent-color) 12%, var(--card-background)); stroke: var(--accent-color); }
.graph text { fill: var(--text-color); font-size: 12px; }
.graph .id { fill: var(--accent-color); font-size: 11px; }
`);
