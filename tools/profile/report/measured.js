// The report sections for the measured step, and the tuning advice derived from it.

const STAGES = ["forward", "backward", "optimizer", "communication"];

function statCard(name, value, remark, source = "measured") {
  const [figure, unit] = value.split("\u00a0");
  return html("div", { class: "stat" }, html("div", { class: "title" }, html("h3", {}, name), badge(source)),
    html("b", {}, figure, html("small", {}, unit)), note(remark));
}

function statCardsOf(profile) {
  const { machine, energy, total } = profile;
  const range = `${millis(profile.fastest_step_ms)} to ${millis(profile.slowest_step_ms)} ms`;
  return html("div", { class: "stats" },
    statCard("Throughput", `${number(profile.samples_per_second)}\u00a0samples/s`,
      `${number(profile.samples_per_second * profile.sequence_length)} tokens per second`),
    statCard("Step", duration(profile.step_ms / 1e3), profile.steps > 1 && `${profile.steps} timed, from ${range}`),
    statCard("Peak memory", byteSize(profile.peak_memory_bytes),
      machine.memory_bytes > 0 && `of ${byteSize(machine.memory_bytes)}`, profile.memory.source),
    profile.share_of_peak_flops > 0 && statCard("Arithmetic", `${percent(profile.share_of_peak_flops)} of peak`,
      `${number(total.flops / profile.step_ms / 1e6)} GFLOP/s`),
    energy && statCard("Energy", `${number(energy.joules_per_step)}\u00a0J per step`,
      `${number(energy.watts)} W, by ${energy.counters}`));
}

function headerOf(profile) {
  const { machine } = profile;
  const facts = [
    `${profile.architecture}, ${profile.phase === "train" ? "training" : "inference"}`,
    `batch ${profile.batch_size} × ${number(profile.sequence_length)} tokens (${profile.input})`,
    profile.ranks > 1 && `rank 0 of ${profile.ranks}`,
    machine ? machine.name : "not measured",
    machine?.source === "measured" && `${machine.threads} thread${machine.threads > 1 ? "s" : ""}`];
  return html("header", {}, html("p", { class: "brand" }, "Kiln profile"), html("h1", {}, profile.model),
    note(facts.filter(Boolean).join(" · ")), machine && statCardsOf(profile));
}

/** Each node sums the modules beneath it. A module with only one child is merged with that child. */
function moduleTree(modules, mergesLayers) {
  const newNode = (name, path) => ({ name, path, modules: [], children: new Map() });
  const root = newNode("", "");
  for (const module of modules) {
    let node = root;
    for (const part of module.name.split(".")) {
      const name = mergesLayers && /^\d+$/.test(part) ? "*" : part;
      if (!node.children.has(name)) node.children.set(name, newNode(name, `${node.path}.${name}`));
      (node = node.children.get(name)).modules.push(module);
    }
  }
  const finish = (node) => {
    const children = [...node.children.values()].map(finish);
    if (children.length === 1 && children[0].modules.length === node.modules.length)
      return { ...children[0], name: `${node.name}.${children[0].name}` };
    return { ...node, children, ms: sum(node.modules, (module) => module.ms) };
  };
  return finish(root).children;
}

const stagesOf = (modules) => STAGES.map((name, index) =>
  ({ name, color: color(index), value: sum(modules, (module) => module[`${name}_ms`]) }));

function boundOf(node) {
  const arithmetic = sum(node.modules, (module) => module.arithmetic_bound_ms);
  const communication = sum(node.modules, (module) => module.communication_ms);
  const times = { memory: node.ms - arithmetic - communication, arithmetic, communication };
  return maxBy(Object.keys(times), (name) => times[name]);
}

function moduleTable(profile) {
  const body = html("tbody"), opened = new Map();
  let mergesLayers = true;
  const rowsOf = (node, depth) => {
    const fraction = node.ms / profile.total.ms;
    const isOpen = opened.get(node.path) ?? (fraction > 0.15 && (mergesLayers || !/\.\d+$/.test(node.path)));
    const toggle = () => {
      opened.set(node.path, !isOpen);
      draw();
      [...body.querySelectorAll("button")].find((button) => button.value === node.path).focus();
    };
    const name = node.children.length === 0
      ? html("span", { class: "leaf path" }, node.name)
      : html("button", { class: "branch path", value: node.path, "aria-expanded": isOpen, onclick: toggle }, node.name);
    const ofPeak = sum(node.modules, (module) => module.share_of_peak * module.ms) / node.ms;
    const row = html("tr", {},
      html("td", { class: "left", style: { paddingLeft: `${4 + 18 * depth}px` } }, name),
      cell(stackedBar(stagesOf(node.modules), fraction), "bar"), cell(millis(node.ms)), cell(percent(fraction, 1)),
      cell(ofPeak > 0 && percent(ofPeak)), cell(boundOf(node), "left soft"));
    return [row, ...(isOpen ? node.children.flatMap((child) => rowsOf(child, depth + 1)) : [])];
  };
  const draw = () =>
    body.replaceChildren(...moduleTree(profile.modules, mergesLayers).flatMap((node) => rowsOf(node, 0)));
  draw();
  const onchange = (event) => { mergesLayers = !event.target.checked; draw(); };
  return {
    switch: html("label", {}, html("input", { type: "checkbox", onchange }), " Show each layer"),
    table: table(["<Module", "<Time", "ms", "Of step", "Of peak", "<Bound by"], body),
  };
}

function timeSection(profile) {
  const stages = stagesOf(profile.modules).filter((stage) => stage.value > 0);
  const timeIn = (name) => sum(profile.operations.filter((one) => one.name === name), (one) => one.ms);
  const slowest = maxBy(profile.operations, (one) => timeIn(one.name)).name;
  const fractionOf = (kind) =>
    percent(sum(profile.operations.filter((one) => one.kind === kind), (one) => one.ms) / profile.total.ms);
  const modules = moduleTable(profile);
  const entries = stages.map((stage) =>
    ({ ...stage, text: `${duration(stage.value / 1e3)} · ${percent(stage.value / profile.total.ms)}` }));
  return section("time", "Where does the time go?", "measured",
    ["Matmuls take ", strong(fractionOf("matmul")), " of a step and attention ", strong(fractionOf("attention")),
      ". The slowest module is ", html("span", { class: "path" }, slowest), ", with ",
      strong(percent(timeIn(slowest) / profile.total.ms)), "."],
    stackedBar(stages), html("div", { class: "options" }, legend(entries), modules.switch), modules.table);
}

function memorySection(profile) {
  const meanings = {
    weights: "the parameters", gradients: "one for each trained weight", optimizer: "AdamW's two moments",
    activations: "one micro-batch at a time", caches: "the decoder's keys and values", runtime: "code, tables and samples",
  };
  const parts = Object.keys(meanings).map((name, index) => ({ name, color: color(index), value: profile.memory[name] }))
    .filter((part) => part.value > 0);
  const whole = sum(parts, (part) => part.value), largest = maxBy(parts, (part) => part.value);
  const rows = parts.map((part) => html("tr", {},
    cell([html("span", { class: "swatch", style: { background: part.color } }), part.name], "left"),
    cell(meanings[part.name], "left soft"), cell(byteSize(part.value)), cell(percent(part.value / whole))));
  return section("memory", "Where does the memory go?", profile.memory.source,
    ["The largest part is the ", strong(largest.name), ", with ", strong(percent(largest.value / whole)),
      ` of ${byteSize(profile.peak_memory_bytes)}. Only the activations depend on the batch.`],
    stackedBar(parts), html("p"), table(["<Part", "<Contents", "Size", "Of total"], html("tbody", {}, rows)),
    note(`A batch of more than ${number(profile.token_budget)} tokens runs as several micro-batches, ` +
      "so memory stops growing there. The breakdown comes from the compiler's memory plan."));
}

function rooflineSection(profile) {
  const { peak_flops: peaks, peak_bytes_per_second: bandwidth } = profile.machine;
  const matmuls = profile.operations.filter((one) => one.flops > 0 && one.ms > profile.total.ms / 2000)
    .map((one) => ({ ...one, x: one.flops / one.bytes, y: one.flops / one.ms / 1e6 }))
    .sort((a, b) => b.ms - a.ms);
  const precisions = [...new Set(matmuls.map((one) => (one.precision in peaks ? one.precision : "fp32")))]
    .filter((precision) => precision in peaks);
  if (precisions.length === 0) return null;
  const top = Math.max(...precisions.map((precision) => peaks[precision])) / 1e9, slope = bandwidth / 1e9;
  const xs = matmuls.map((one) => one.x), ys = matmuls.map((one) => one.y);
  const x = ticksOver(Math.min(...xs, top / slope / 4), Math.max(...xs, (2 * top) / slope), true);
  const y = ticksOver(Math.min(...ys, x[0] * slope), 1.3 * Math.max(top, ...ys), true);
  const chart = new Chart("Roofline plot: each matmul's GFLOP/s against its arithmetic intensity",
    { title: "Arithmetic intensity, FLOPs per byte", ticks: x, isLog: true }, { title: "GFLOP/s", ticks: y, isLog: true },
    { width: 500, height: 250 });
  for (const precision of precisions) {
    const level = peaks[precision] / 1e9;
    chart.line([[x[0], x[0] * slope], [level / slope, level], [x.at(-1), level]], "var(--soft)");
    chart.label(level / slope, level * 1.05, `${precision} peak, ${number(level)}`, 2);
  }
  chart.label(x[0] * 1.5, x[0] * 1.5 * slope, `memory, ${number(slope)} GB/s`, 16);
  for (const one of matmuls)
    chart.dot(one.x, one.y,
      `${one.name}\n${one.kind}, ${one.stage}: ${millis(one.ms)} ms at ${number(one.y)} GFLOP/s`,
      { tint: color(STAGES.indexOf(one.stage)), radius: 3 + 16 * Math.sqrt(one.ms / profile.total.ms), opacity: 0.75 });
  const stages = stagesOf(matmuls).filter((stage) => stage.value > 0);
  return section("roofline", "What limits it?", "measured",
    [strong(percent(profile.total.arithmetic_bound_ms / profile.total.ms)), " of the time is compute-bound. ",
      "Overall, kernels run at ", strong(percent(profile.total.share_of_peak)), " of their roofline limit."],
    chart.element, legend([...stages, { name: "dot area shows time", color: "none" }]));
}

function baselineSection({ baseline, step_ms: step }) {
  const change = (module) => module.ms - module.baseline_ms;
  const shown = baseline.modules.filter((module) => Math.abs(change(module)) >= baseline.step_ms / 1000);
  const widest = Math.abs(change(baseline.modules[0]));
  const rows = shown.map((module) => html("tr", {},
    cell(module.name, "left path"),
    cell(stackedBar([{ value: 1, color: `var(--${change(module) < 0 ? "measured" : "accent"})` }],
      Math.abs(change(module)) / widest), "bar"),
    cell(millis(module.baseline_ms)), cell(millis(module.ms)),
    cell((change(module) < 0 ? "−" : "+") + millis(Math.abs(change(module))), change(module) < 0 ? "faster" : "slower"),
    cell(module.other_work ? "differs" : "same", "left soft")));
  const fraction = baseline.changed_share;
  return section("baseline", "Did the change help?", "measured",
    ["This artifact has ", strong(`${fixed(baseline.speedup, 2)} times`), ` the speed of ${baseline.artifact}: `,
      `${millis(step)} ms per step, against ${millis(baseline.step_ms)} ms. `,
      fraction > 0 && fraction < 0.99 && `The modules whose work differs took ${percent(fraction)} of the baseline's step, ` +
        `which limits the speed-up to ${fixed(1 / (1 - fraction), 2)} times.`],
    table(["<Module", "<Change", "Baseline ms", "ms", "Difference", "<Work"], html("tbody", {}, rows)));
}

function measuredSections(profile) {
  return [profile.baseline && baselineSection(profile), timeSection(profile),
    html("div", { class: "pair" }, memorySection(profile), rooflineSection(profile))];
}

function snippet(text) {
  const code = html("pre", {}, text);
  const copy = async (event) => {
    getSelection().selectAllChildren(code);
    const button = event.currentTarget;
    button.textContent = await navigator.clipboard?.writeText(text).then(() => "Copied", () => null) ?? "Selected";
  };
  return html("div", { class: "snippet" }, code, html("button", { class: "copy", onclick: copy }, "Copy"));
}

function adviceSection(profile) {
  const costs = { none: "", rounding: " Results will round differently.", training: " It changes the training result." };
  const format = (decisions) => JSON.stringify(decisions, null, 1).replace(/\n */g, " ");
  return section("advice", "What is worth changing?", "predicted",
    profile.advice.length === 0 ? "No change is predicted to save 2 % or more of a step."
      : ["Save a rule as a file and give it to ", html("code", {}, "kiln compile --decisions"), ", or let ",
        html("code", {}, "kiln tune"), " measure the ones that do not change results."],
    profile.advice.map((advice) => html("div", { class: "advice" },
      html("div", {},
        html("h3", {}, advice.title, advice.saving > 0 && html("span", {}, `saves up to ${percent(advice.saving)}`)),
        note(advice.reason, costs[advice.changes])),
      snippet(advice.decisions ? format(advice.decisions) : advice.command))));
}
