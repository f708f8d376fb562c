// The report sections that respond to the page's controls. `kiln profile` precomputes all
// predictions.

const PREDICTED = "var(--predicted)";

const deviceName = (device) => (device.name === "host" ? "this machine" : device.name);

/** Returns the predictions that match all the given fields. */
const predictionsWith = (profile, fields) =>
  profile.choices.grid.filter((row) => Object.entries(fields).every(([key, value]) => row[key] === value));

const powersOfTwo = (last) => Array.from({ length: Math.ceil(Math.log2(last)) + 1 }, (_, i) => 2 ** i);

function batchChart(profile, choice, rows, { title, valueOf, format }) {
  const isMeasuredDevice = choice.device.name === "host";
  const values = [...rows, ...(isMeasuredDevice ? [profile] : [])].map(valueOf);
  const chart = new Chart(`${title} for each batch size`,
    { title: "Batch size", ticks: powersOfTwo(rows.at(-1).batch_size), isLog: true },
    { title, ticks: ticksOver(0, 1.12 * Math.max(...values)) }, { height: 240 });
  chart.line(rows.map((row) => [row.batch_size, valueOf(row)]), PREDICTED, "5 4");
  for (const row of rows) {
    const isMeasured = isMeasuredDevice && row.batch_size === profile.batch_size, shown = isMeasured ? profile : row;
    chart.dot(row.batch_size, valueOf(shown), `Batch ${row.batch_size}: ${format(shown)}, ${shown.source}`,
      { tint: `var(--${shown.source})`, isHollow: !isMeasured, radius: row.batch_size === choice.batch ? 7 : isMeasured ? 5 : 3.5 });
  }
  const chosen = rows.find((row) => row.batch_size === choice.batch);
  chart.label(chosen.batch_size, valueOf(chosen), format(chosen), 12);
  if (isMeasuredDevice) chart.label(profile.batch_size, valueOf(profile), "measured", 11);
  return chart.element;
}

function batchSection(profile, choice) {
  const { device } = choice;
  const rows = predictionsWith(profile, { device: device.name, devices: profile.ranks });
  const chosen = rows.find((row) => row.batch_size === choice.batch);
  const best = maxBy(rows, (row) => row.samples_per_second).samples_per_second;
  const enough = rows.find((row) => row.samples_per_second >= 0.97 * best);
  const unit = rows.at(-1).peak_memory_bytes >= 2 ** 30 ? ["GiB", 2 ** 30] : ["MiB", 2 ** 20];
  return section("batch", "Would a larger batch help?", "predicted",
    [`On ${deviceName(device)}, a batch of ${choice.batch} gives `, strong(`${number(chosen.samples_per_second)} samples/s`),
      " in ", strong(byteSize(chosen.peak_memory_bytes)), chosen.fits ? ". " : ", which does not fit. ",
      enough.batch_size <= choice.batch ? "A larger one gains less than 3 %."
        : [`A batch of ${enough.batch_size} gives `,
          strong(`${percent(enough.samples_per_second / chosen.samples_per_second - 1)} more`), ", and larger ones add little."]],
    html("div", { class: "pair" },
      batchChart(profile, choice, rows, { title: "Samples per second", valueOf: (row) => row.samples_per_second,
        format: (row) => `${number(row.samples_per_second)}/s` }),
      batchChart(profile, choice, rows, { title: `Peak memory, ${unit[0]}`, valueOf: (row) => row.peak_memory_bytes / unit[1],
        format: (row) => byteSize(row.peak_memory_bytes) })),
    note(device.largest_batch !== null &&
      `The largest batch that fits ${byteSize(device.memory_bytes)} in a single call is ${number(device.largest_batch)}. `,
      "Larger ones run as micro-batches. ",
      device.name === "host" && profile.phase === "train" &&
        `Training allocates memory for ${number(profile.token_budget)} tokens at the start, whatever the batch. `,
      device.precision && `Matmuls are assumed to run in ${device.precision}.`));
}

function costChart(runs, notable) {
  const times = runs.map((run) => run.seconds), costs = runs.map((run) => run.usd);
  const [unit, size] = [["hours", 3600], ["minutes", 60]].find(([, size]) => Math.max(...times) > 5 * size) ?? ["seconds", 1];
  const chart = new Chart("Price against time for each instance",
    { title: `Time, ${unit}`, ticks: ticksOver(Math.min(...times) / size / 1.3, (1.2 * Math.max(...times)) / size, true), isLog: true },
    { title: "Price, US dollars", ticks: ticksOver(Math.min(...costs) / 1.1, Math.max(...costs), true), isLog: true }, { height: 430 });
  const paretoFront = runs.filter((run) => !runs.some((other) => other.usd < run.usd && other.seconds < run.seconds));
  chart.line(paretoFront.sort((a, b) => a.seconds - b.seconds).map((run) => [run.seconds / size, run.usd]), PREDICTED, "5 4");
  for (const run of runs)
    chart.dot(run.seconds / size, run.usd, `${run.name}, ${run.gpus}\n${dollars(run.usd)} in ${duration(run.seconds)}`,
      { tint: paretoFront.includes(run) ? PREDICTED : "var(--soft)", isHollow: true, radius: notable.includes(run) ? 6 : 4 });
  for (const run of new Set([...notable, ...paretoFront, ...runs])) chart.label(run.seconds / size, run.usd, run.gpus);
  return chart.element;
}

function costSection(profile, choice) {
  const runs = profile.choices.instances.map((instance) => {
    const [row] = predictionsWith(profile, { device: instance.device, devices: instance.devices, batch_size: choice.batch });
    const seconds = choice.samples / row.samples_per_second;
    const isCalibrated = profile.choices.devices.find((device) => device.name === instance.device).calibrated;
    return { ...instance, seconds, fits: row.fits, usd: (seconds / 3600) * instance.usd_per_hour,
      gpus: `${instance.devices} × ${instance.device}${isCalibrated ? "" : "*"}` };
  }).filter((run) => run.fits).sort((a, b) => a.usd - b.usd);
  const question = "Which GPU is cheapest?";
  if (runs.length === 0) return section("cost", question, "predicted", "The model fits no instance of the device table.");
  const cheapest = runs[0], fastest = maxBy(runs, (run) => -run.seconds);
  const dates = [...new Set(runs.map((run) => run.date))].sort();
  const rows = runs.map((run) => html("tr", { class: run === cheapest ? "best" : undefined },
    cell(run.name, "left"), cell(run.gpus, "left"), cell(dollars(run.usd_per_hour), "soft"),
    cell(duration(run.seconds)), cell(dollars(run.usd))));
  return section("cost", question, "predicted",
    [`For ${number(choice.samples)} samples at a batch of ${choice.batch} on each device, the cheapest is `,
      strong(cheapest.name), ` (${cheapest.gpus}): `, strong(dollars(cheapest.usd)), ` in ${duration(cheapest.seconds)}.`,
      fastest !== cheapest && [" The fastest is ", strong(fastest.name), `: ${dollars(fastest.usd)} in ${duration(fastest.seconds)}.`]],
    html("div", { class: "pair" }, costChart(runs, [cheapest, fastest]),
      table(["<Instance", "<Devices", "Per hour", "Time", "Price"], html("tbody", {}, rows))),
    note(`Prices as of ${dates.join(", ")}. Speeds are calibrated to published 16-bit times of a tuned engine, not to Kiln on that `,
      "hardware. * No published time was available for this device, so its efficiency is an estimate."));
}

/** A device's predictions for each replica count, with the speed-up over a single device. */
function scalingOf(profile, device, batch) {
  const all = predictionsWith(profile, { device: device.name, batch_size: batch });
  const rows = all.map((row) => ({ ...row, speedup: row.samples_per_second / all[0].samples_per_second }));
  const firstInefficient = rows.findIndex((row) => row.speedup < 0.8 * row.devices);
  return { device, rows, maxEfficient: (firstInefficient < 0 ? rows.at(-1) : rows[firstInefficient - 1]).devices };
}

function scalingChart(curves, chosen) {
  const most = chosen.rows.at(-1).devices, floor = 0.5, height = (row) => Math.max(row.speedup, floor);
  const chart = new Chart("The speed-up over one device, for each number of devices",
    { title: "Devices", ticks: powersOfTwo(most), isLog: true },
    { title: "Speed-up", ticks: [floor, ...powersOfTwo(most)], isLog: true, format: (tick) => `${tick}×` }, { height: 310 });
  for (const { rows } of curves) chart.line(rows.map((row) => [row.devices, height(row)]), "var(--rule)");
  chart.line(chosen.rows.map((row) => [row.devices, height(row)]), PREDICTED, "5 4");
  for (const row of chosen.rows)
    chart.dot(row.devices, height(row),
      `${row.devices} on ${row.machines} machine(s): ${number(row.samples_per_second)} samples/s\n` +
        `${percent(row.communication_ms / row.step_ms)} of a step is communication`,
      { tint: PREDICTED, isHollow: true });
  const labeled = chosen.rows.at(-3);
  chart.label(labeled.devices, height(labeled) / 1.3, deviceName(chosen.device));
  return chart.element;
}

function scalingSection(profile, choice) {
  const curves = profile.choices.devices.map((device) => scalingOf(profile, device, choice.batch));
  const chosen = curves.find((curve) => curve.device === choice.device);
  const gpus = curves.filter((curve) => curve.device.name !== "host" && curve.rows[0].fits);
  const reach = (maxEfficient) => [strong(maxEfficient === 1 ? "not even 2" : `up to ${maxEfficient}`), " of ",
    gpus.filter((curve) => curve.maxEfficient === maxEfficient).map((curve) => curve.device.name).join(", ")];
  const reaches = [...new Set(gpus.map((curve) => curve.maxEfficient))].sort((a, b) => b - a);
  const body = curves.map(({ device, rows }) => html("tr", { class: device === choice.device ? "best" : undefined },
    cell(deviceName(device), "left"), cell(number(rows[0].samples_per_second)),
    rows.slice(1).map((row) => html("td",
      { style: { background: `color-mix(in srgb, ${PREDICTED} ${Math.round(30 * (row.speedup / row.devices) ** 2)}%, transparent)` } },
      `${number(+row.speedup.toPrecision(2))}×`))));
  return section("scaling", "How well does it scale?", "predicted",
    [`With a batch of ${choice.batch} on each, these keep 80 % scaling efficiency: `,
      reaches.flatMap((maxEfficient, i) => [i > 0 && "; ", ...reach(maxEfficient)]), reaches.length ? "." : "none."],
    html("div", { class: "pair" }, scalingChart(curves, chosen),
      table(["<Device", "Samples/s", ...chosen.rows.slice(1).map((row) => `${row.devices}`)], html("tbody", {}, body))),
    note("Data parallelism: the throughput of one device, and the speed-up with more devices. ",
      curves[0].device.name === "host" && "Ranks divide this machine's cores, down to one each. Further ranks use more machines of the same kind."));
}

function predictedSections(profile) {
  const { batches, devices } = profile.choices;
  if (devices.length === 0) return null;
  const choice = { device: devices[0], batch: profile.batch_size, samples: profile.costs[0]?.samples ?? 1e6 };
  const sections = html("div"), batchShown = html("output"), hasPrices = profile.ranks === 1;
  const slider = html("input", { id: "batch-size", type: "range", min: 0, max: batches.length - 1,
    value: batches.indexOf(choice.batch), oninput: () => choose({ batch: batches[slider.value] }) });
  const choose = (change) => {
    Object.assign(choice, change);
    batchShown.textContent = choice.batch;
    slider.setAttribute("aria-valuetext", choice.batch);
    sections.replaceChildren(batchSection(profile, choice),
      ...(hasPrices ? [costSection(profile, choice), scalingSection(profile, choice)] : []));
  };
  choose({});
  const onSamples = ({ target }) => target.validity.valid && choose({ samples: target.valueAsNumber });
  return html("div", {},
    html("div", { class: "controls", role: "group", "aria-label": "What to predict" },
      html("label", {}, "Predict for",
        html("select", { id: "device", onchange: (event) => choose({ device: devices[event.target.selectedIndex] }) },
          devices.map((device) => html("option", {}, deviceName(device))))),
      html("label", {}, "Batch size", slider, batchShown),
      hasPrices && html("label", {}, "Samples",
        html("input", { id: "samples", type: "number", min: 1, max: 1e15, required: "", value: choice.samples, oninput: onSamples }))),
    sections);
}
