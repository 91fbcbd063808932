// Preloaded into every Node process of a measured check. It records which of the watched statements run.
//
// V8 is asked for a breakpoint on each, which is removed at its first hit. Unlike V8's counters, breakpoints are not
// shared with a project's own c8, Jest or Vitest coverage, and a hit is on disk before a runner can kill its worker.
// V8 also reports each script as it was compiled, with its source map, whichever tool transformed it.
"use strict";

const fs = require("fs");
const path = require("path");
const { fileURLToPath } = require("url");
const { SourceMap } = require("module");

// Tests replace these.
const { appendFileSync, readFileSync, realpathSync } = fs;
const { parse, stringify } = JSON;

// `files` maps each watched file to its number of lines, and to the first line of the statement on each watched line.
const { base, files } = parse(readFileSync(path.join(__dirname, "watch.json"), "utf8"));
const logPath = path.join(__dirname, `${process.pid}-${require("worker_threads").threadId}.log`);
const breakpoints = new Map();
// The watched files that ran in another form, with no source map.
const moved = new Set();
let session;

function log(...entry) {
  appendFileSync(logPath, stringify(entry) + "\n");
}

// Within one thread, the answer comes before `post` returns.
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (error, result) => (answer = result));
  return answer;
}

function fileOf(url, folder = base) {
  const name = url.startsWith("file:") ? fileURLToPath(url) : path.resolve(folder, url.replace(/\?.*/, ""));
  try {
    return realpathSync(name);
  } catch {
    return name;
  }
}

// The script's source map, with its sources as real paths, or null.
function sourceMapOf(file, url) {
  try {
    const isInline = url.startsWith("data:");
    const mapFile = isInline ? file : fileOf(url, path.dirname(file));
    const map = parse(isInline ? Buffer.from(url.slice(url.indexOf(",") + 1), "base64") : readFileSync(mapFile));
    const folder = path.resolve(path.dirname(mapFile), map.sourceRoot || "");
    const sources = map.sources.map((source) => fileOf(source || "", folder));
    // Some tools name the one source of a file by a path that leads nowhere.
    const isItself = sources.length === 1 && path.basename(sources[0]) === path.basename(file) && file in files;
    return { ...map, sourceRoot: "", sources: isItself ? [file] : sources };
  } catch {
    return null;
  }
}

function breakLocations(script) {
  const found = [];
  let start = { scriptId: script.scriptId, lineNumber: 0, columnNumber: 0 };
  for (;;) {
    // V8 gives at most a thousand at a time.
    const locations = ask("Debugger.getPossibleBreakpoints", { start })?.locations ?? [];
    found.push(...locations);
    if (locations.length < 1000) return found;
    start = { ...start, lineNumber: found.at(-1).lineNumber, columnNumber: found.at(-1).columnNumber + 1 };
  }
}

// A function from a place in the script to the file and line that it was made from.
function originFinder(script, file, map) {
  if (!map) return (line) => [file, line + 1];
  const mappings = new SourceMap(map);
  const lines = ask("Debugger.getScriptSource", { scriptId: script.scriptId }).scriptSource.split("\n");
  return (line, column) => {
    // V8 stops at the end of a `return`, which a map may give to whatever follows.
    const start = Math.max(0, column - 300);
    const returning = /\breturn\b[^;{}]*;?$/.exec(lines[line]?.slice(start, column));
    if (returning) column = start + returning.index;
    const entry = mappings.findEntry(line, column);
    // Code that a tool added has no mapping, and must not pass for the statement before it.
    const isMapped = entry.generatedLine === line && !/[;}]/.test(lines[line]?.slice(entry.generatedColumn, column));
    return isMapped ? [entry.originalSource, entry.originalLine + 1] : [];
  };
}

function onScript(script) {
  if (!/^(file:|\/)/.test(script.url) || script.url.includes("/node_modules/")) return;
  const file = fileOf(script.url);
  if (!file.startsWith(base + path.sep)) return;
  const map = script.sourceMapURL ? sourceMapOf(file, script.sourceMapURL) : null;
  log("script", file, Boolean(map));
  const sources = (map ? map.sources : [file]).filter((source) => source in files);
  // A loader's wrapper adds a line or two. Any other difference means that the lines have moved.
  if (!map && sources.length && Math.abs(script.endLine + 1 - files[file].length) > 2) {
    if (!moved.size) process.once("exit", guarded(readIstanbulCounters));
    moved.add(file);
    return log("moved", file, []);
  }
  if (!sources.length) return;

  const originOf = originFinder(script, file, map);
  const statements = new Map();
  const locations = breakLocations(script);
  if (!locations.length) return sources.forEach((source) => log("moved", source, []));
  for (const location of locations) {
    const [source, line] = originOf(location.lineNumber, location.columnNumber);
    const first = files[source]?.statements[line];
    if (!first) continue;
    const key = `${first} ${source}`;
    if (!statements.has(key)) statements.set(key, { source, first, ids: [] });
    const id = ask("Debugger.setBreakpoint", { location })?.breakpointId;
    statements.get(key).ids.push(id);
    breakpoints.set(id, statements.get(key));
  }
  for (const source of sources) {
    log("loaded", source, [...statements.values()].filter((s) => s.source === source).map((s) => s.first));
  }
}

function onPause({ hitBreakpoints = [] }) {
  for (const statement of new Set(hitBreakpoints.map((id) => breakpoints.get(id)).filter(Boolean))) {
    log("ran", statement.source, [statement.first]);
    for (const breakpointId of statement.ids) ask("Debugger.removeBreakpoint", { breakpointId });
  }
}

// nyc rewrites a file and may leave no source map, but then its own counters say what ran.
function readIstanbulCounters() {
  for (const [name, { statementMap, s: counts, inputSourceMap }] of Object.entries(globalThis.__coverage__ ?? {})) {
    const file = fileOf(name);
    if (!moved.has(file) || inputSourceMap) continue;
    // Its places are those of the text that it was given, which a compiler may have made.
    const lines = readFileSync(file, "utf8").split("\n");
    const fits = ({ start, end }) => /\S/.test(lines[start.line - 1]?.[start.column] ?? "") && end.line <= lines.length;
    if (!Object.values(statementMap).every(fits)) continue;
    const firstLines = (ids) => ids.map((id) => files[file].statements[statementMap[id].start.line]).filter(Boolean);
    log("loaded", file, firstLines(Object.keys(counts)));
    log("ran", file, firstLines(Object.keys(counts).filter((id) => counts[id])));
  }
}

// A fault in here must never fail a test.
function guarded(handler) {
  return (message) => {
    try {
      handler(message?.params);
    } catch {}
  };
}

// Some processes have no inspector, such as the parent of `node --test`.
guarded(() => {
  session = new (require("inspector").Session)();
  session.connect();
  session.on("Debugger.scriptParsed", guarded(onScript));
  session.on("Debugger.paused", guarded(onPause));
  session.on("Debugger.paused", () => ask("Debugger.resume"));
  ask("Debugger.enable", { maxScriptsCacheSize: 0 });
})();
