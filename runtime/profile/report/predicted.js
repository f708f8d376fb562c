// The parts of the page that follow its controls. Every prediction was made by `kiln profile`.

const PREDICTED = "var(--predicted)";

const deviceName = (device) => (device.name === "host" ? "this machine" : device.name);

/** The predictions that have all these fields. */
const predictionsWith = (profile, fields) =>
  profile.choices.grid.filter((row) => Object.entries(fields).every(([key, value]) => row[key] === value));

const powersOfTwo = (last) => Array.from({ length: Math.ceil(Math.log2(last)) + 1 }, (_, i) => 2 ** i);

function batchChart(profile, choice, rows, { title, valueOf, spell }) {
  const isMeasuredDevice = choice.device.name === "host";
  const values = [...rows, ...(isMeasuredDevice ? [profile] : [])].map(valueOf);
  const chart = new Chart(`${title} for each batch size`,
    { title: "Batch size", ticks: powersOfTwo(rows.at(-1).batch_size), isLog: true },
    { title, ticks: ticksOver(0, 1.08 * Math.max(...values)) }, { height: 240 });
  chart.line(rows.map((row) => [row.batch_size, valueOf(row)]), PREDICTED, "5 4");
  for (const row of rows) {
    const isMeasured = isMeasuredDevice && row.batch_size === profile.batch_size, shown = isMeasured ? profile : row;
    chart.dot(row.batch_size, valueOf(shown), `Batch ${row.batch_size}: ${spell(shown)}, ${shown.source}`,
      { tint: `var(--${shown.source})`, isHollow: !isMeasured, radius: row.batch_size === choice.batch ? 7 : isMeasured ? 5 : 3.5 });
  }
  const chosen = rows.find((row) => row.batch_size === choice.batch);
  chart.label(chosen.batch_size, valueOf(chosen), spell(chosen), 12);
  if (isMeasuredDevice) chart.label(profile.batch_size, valueOf(profile), "measured", 12);
  return chart.element;
}

function batchSection(profile, choice) {
  const { device } = choice;
  const rows = predictionsWith(profile, { device: device.name, devices: profile.ranks });
  const chosen = rows.find((row) => row.batch_size === choice.batch);
  const best = greatest(rows, (row) => row.samples_per_second).samples_per_second;
  const enough = rows.find((row) => row.samples_per_second >= 0.97 * best);
  const unit = rows.at(-1).peak_memory_bytes >= 2 ** 30 ? ["GiB", 2 ** 30] : ["MiB", 2 ** 20];
  return section("batch", "Would a larger batch help?", "predicted",
    [`On ${deviceName(device)}, a batch of ${choice.batch} gives `, strong(`${number(chosen.samples_per_second)} samples/s`),
      " in ", strong(byteSize(chosen.peak_memory_bytes)), chosen.fits ? ". " : ", which does not fit. ",
      enough.batch_size <= choice.batch ? "A larger one gains less than 3 %."
        : [`A batch of ${enough.batch_size} gives `,
          strong(`${percent(enough.samples_per_second / chosen.samples_per_second - 1)} more`), ", and larger ones add little."]],
    html("div", { class: "pair" },
      batchChart(profile, choice, rows, { title: "Samples a second", valueOf: (row) => row.samples_per_second,
        spell: (row) => `${number(row.samples_per_second)}/s` }),
      batchChart(profile, choice, rows, { title: `Peak memory, ${unit[0]}`, valueOf: (row) => row.peak_memory_bytes / unit[1],
        spell: (row) => byteSize(row.peak_memory_bytes) })),
    note(device.largest_batch !== null &&
      `The largest batch that fits ${byteSize(device.memory_bytes)} in one piece is ${number(device.largest_batch)}. `,
      "Larger ones run as micro-batches. ", device.precision && `Products are taken to be in ${device.precision}.`));
}

function costChart(runs, notable) {
  const times = runs.map((run) => run.seconds), costs = runs.map((run) => run.usd);
  const [unit, size] = [["hours", 3600], ["minutes", 60]].find(([, size]) => Math.max(...times) > 5 * size) ?? ["seconds", 1];
  const chart = new Chart("Price against time for each instance",
    { title: `Time, ${unit}`, ticks: ticksOver(Math.min(...times) / size, Math.max(...times) / size, true), isLog: true },
    { title: "Price, US dollars", ticks: ticksOver(0, 1.05 * Math.max(...costs)) }, { height: 430 });
  const front = runs.filter((run) => !runs.some((other) => other.usd < run.usd && other.seconds < run.seconds));
  chart.line(front.sort((a, b) => a.seconds - b.seconds).map((run) => [run.seconds / size, run.usd]), PREDICTED, "5 4");
  for (const run of runs)
    chart.dot(run.seconds / size, run.usd, `${run.name}, ${run.holds}\n${dollars(run.usd)} in ${duration(run.seconds)}`,
      { tint: front.includes(run) ? PREDICTED : "var(--soft)", isHollow: true, radius: notable.includes(run) ? 6 : 4 });
  for (const run of new Set([...notable, ...front, ...runs])) chart.label(run.seconds / size, run.usd, run.holds);
  return chart.element;
}

function costSection(profile, choice) {
  const runs = profile.choices.instances.map((instance) => {
    const [row] = predictionsWith(profile, { device: instance.device, devices: instance.devices, batch_size: choice.batch });
    const seconds = choice.samples / row.samples_per_second;
    const isCalibrated = profile.choices.devices.find((device) => device.name === instance.device).calibrated;
    return { ...instance, seconds, fits: row.fits, usd: (seconds / 3600) * instance.usd_per_hour,
      holds: `${instance.devices} × ${instance.device}${isCalibrated ? "" : "*"}` };
  }).filter((run) => run.fits).sort((a, b) => a.usd - b.usd);
  const question = "Which GPU is cheapest?";
  if (runs.length === 0) return section("cost", question, "predicted", "The model fits no instance of the device table.");
  const cheapest = runs[0], fastest = greatest(runs, (run) => -run.seconds);
  const dates = [...new Set(runs.map((run) => run.date))].sort();
  const rows = runs.map((run) => html("tr", { class: run === cheapest ? "best" : undefined },
    cell(run.name, "left"), cell(run.holds, "left"), cell(dollars(run.usd_per_hour), "soft"),
    cell(duration(run.seconds)), cell(dollars(run.usd))));
  return section("cost", question, "predicted",
    [`For ${number(choice.samples)} samples at a batch of ${choice.batch} on each device, the cheapest is `,
      strong(cheapest.name), ` (${cheapest.holds}): `, strong(dollars(cheapest.usd)), ` in ${duration(cheapest.seconds)}.`,
      fastest !== cheapest && [" The fastest is ", strong(fastest.name), `: ${dollars(fastest.usd)} in ${duration(fastest.seconds)}.`]],
    html("div", { class: "pair" }, costChart(runs, [cheapest, fastest]),
      table(["<Instance", "<Devices", "An hour", "Time", "Price"], html("tbody", {}, rows))),
    note(`Prices are of ${dates.join(", ")}. Speeds follow published times of a tuned engine in 16 bits, not Kiln's own on that `,
      "hardware. * No published time was at hand for this device, so its efficiency is an estimate."));
}

function scalingSection(profile, choice) {
  const rows = predictionsWith(profile, { device: choice.device.name, batch_size: choice.batch });
  const speedup = (row) => row.samples_per_second / rows[0].samples_per_second;
  const efficiency = (row) => speedup(row) / row.devices;
  const last = rows.at(-1), isHost = choice.device.name === "host", noun = isHost ? "ranks" : "devices";
  const pays = rows.slice(0, (rows.findIndex((row) => efficiency(row) < 0.8) + 1 || rows.length + 1) - 1).at(-1);
  const chart = new Chart("The speed-up over one device, for each number of devices",
    { title: isHost ? "Ranks" : "Devices", ticks: powersOfTwo(last.devices), isLog: true },
    { title: "Speed-up", ticks: [...(rows.some((row) => speedup(row) < 1) ? [0.25, 0.5] : []), ...powersOfTwo(last.devices)],
      isLog: true, spell: (tick) => `${tick}×` }, { height: 270 });
  chart.line([[1, 1], [last.devices, last.devices]], "var(--rule)");
  const height = (row) => Math.max(speedup(row), 0.25);
  chart.line(rows.map((row) => [row.devices, height(row)]), PREDICTED, "5 4");
  for (const row of rows)
    chart.dot(row.devices, height(row), `${row.devices}: ${number(row.samples_per_second)} samples/s, ${number(speedup(row))} times`,
      { tint: PREDICTED, isHollow: true, radius: row === pays ? 6 : 3.5 });
  chart.label(last.devices / 2, last.devices / 2, "linear");
  const body = rows.map((row) => html("tr", { class: row === pays ? "best" : undefined },
    cell(row.devices), cell(row.machines), cell(number(row.samples_per_second)), cell(percent(efficiency(row))),
    cell(percent(row.communication_ms / row.step_ms))));
  return section("scaling", isHost ? "Do more ranks pay?" : "Do more GPUs pay?", "predicted",
    [`On ${deviceName(choice.device)}, with a batch of ${choice.batch} for each, `,
      pays === rows[0] ? ["even ", strong(`${rows[1].devices} ${noun}`), " give less than 80 % of linear speed. "]
        : ["up to ", strong(`${pays.devices} ${noun}`), " give at least 80 % of linear speed. "],
      `${last.devices} give `, strong(`${number(speedup(last))} times`), " the throughput of one."],
    html("div", { class: "pair" }, chart.element,
      table([isHost ? "Ranks" : "Devices", "Machines", "Samples/s", "Of linear", "Communication"], html("tbody", {}, body))),
    note(isHost ? "Ranks divide this machine's cores, down to one each, and then take further machines like it."
      : "Data parallelism. The gradients are summed around a ring while the backward pass runs."));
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
