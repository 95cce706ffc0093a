// The top of the page: how the run stands, and whether it is better than where it began.

const STATE_TONES = { running: "good", paused: "warn", failed: "bad", dead: "bad" };
const BASELINE_NAMES = { lexicon: "Lexicon alone", tfidf: "TF-IDF" };
const MAX_ALERTS_ON_TOP = 2;

const isLive = (detail) => ["running", "paused"].includes(detail.state);
const alertTitle = ({ kind }) => kind[0].toUpperCase() + kind.slice(1).replaceAll("_", " ");

function showHeadline({ detail, history }) {
  document.title = `${detail.name} · ${detail.state} · Subtone`;
  byId("name").textContent = detail.name;
  Object.assign(byId("state"), { textContent: detail.state, className: `badge ${STATE_TONES[detail.state] ?? "note"}` });
  const elapsed = detail.launched_at && clock(detail.updated_at - detail.launched_at);
  const budget = detail.budget.steps ? `until step ${whole(detail.budget.steps)}` : detail.budget.minutes && `budget ${clock(60 * detail.budget.minutes)}`;
  const about = [detail.preset, detail.device, ...(isLive(detail) ? [elapsed && `up ${elapsed}`, budget] : [])];
  byId("about").textContent = about.filter(Boolean).join(" · ");
  show(byId("bottleneck"), detail.bottleneck.sentence, withCode);
  const rates = history.metrics.pairs_per_second ?? [];
  const meanRate = rates.length ? rates.reduce((sum, rate) => sum + rate) / rates.length : null;
  const figures = {
    "Step": whole(detail.step),
    "Pairs a second": whole(detail.pairs_per_second ?? meanRate),
    "Pairs trained on": brief(detail.pairs_trained),
    "Pairs read": brief(detail.pairs_admitted),
    "λ": brief(detail.lambda),
  };
  show(byId("figures"), figures, () => Object.entries(figures).map(([name, value]) => text("div", "", text("dt", "", name), text("dd", "", value))));
  show(byId("alerts"), detail.alerts.slice(-MAX_ALERTS_ON_TOP), (alerts) =>
    alerts.map((alert) => text("li", "", text("b", "warn", `${alertTitle(alert)} at step ${whole(alert.step)}: `), alert.message)));
  showVerdict(detail);
}

function showVerdict({ snapshots, tasks, baselines, best_step }) {
  const scored = snapshots.filter((snapshot) => Object.keys(snapshot.scores).length);
  const best = (tasks.length && scored.find(({ step }) => step === best_step)) || scored.at(-1);
  // When step 0 is still the best, the latest says how far training is from it.
  const shown = best?.step === 0 ? scored.at(-1) : best;
  const title = tasks.length && shown === best ? "Best" : "Latest";
  const start = scored.find(({ step }) => step === 0);
  byId("compared").textContent = tasks.length ? "mean recall on test rows; validation rows choose the best" : "on held-out text; --eval TABLE scores your own labels";
  const measures = tasks.length
    ? tasks.map((task) => ({ task, metric: "mean_recall", name: task, sign: 1 }))
    : [{ task: HELD_OUT, metric: "next_sentence_loss", name: "next-sentence loss", sign: -1 }, { task: HELD_OUT, metric: "lexicon_agreement", name: "lexicon agreement", sign: 1 }];
  const entrants = [
    ...(shown?.step ? [{ name: `${title}, step ${whole(shown.step)}`, scores: shown.scores, main: true }] : []),
    ...(start ? [{ name: "Step 0", scores: start.scores, isStart: true }] : []),
    ...Object.entries(baselines).map(([name, scores]) => ({ name: BASELINE_NAMES[name] ?? name, scores })),
  ];
  show(byId("comparisons"), [measures, entrants], () => {
    const comparisons = measures.flatMap((measure) => comparison(measure, entrants));
    return comparisons.length ? comparisons : empty("No snapshot has been scored yet.");
  });
}

function comparison({ task, metric, name, sign }, entrants) {
  const rows = entrants
    .map(({ scores: { [task]: own = {} }, ...entrant }) => ({ ...entrant, value: own[metric], low: own[`${metric}_low`], high: own[`${metric}_high`] }))
    .filter((row) => row.value != null);
  if (!rows.length) return [];
  const [now, start] = [rows.find((row) => row.main), rows.find((row) => row.isStart)];
  let verdict = [text("b", "", "Too early. "), `Only step 0 has been scored on ${name}.`];
  if (now && start) {
    const change = now.value - start.value;
    const isNoise = fixed(now.value) === fixed(start.value) || (now.low <= start.value && start.value <= now.high);
    const [tone, answer] = isNoise ? ["", "Not clearly. "] : change * sign > 0 ? ["good", "Yes. "] : ["bad", "No. "];
    const amount = `${change < 0 ? "−" : "+"}${fixed(Math.abs(change))}`;
    verdict = [text("b", tone, answer), `${amount} on ${name} since step 0${isNoise ? ", within the noise" : ""}.`];
  }
  return text("div", "", text("p", "lead", ...verdict), bars(rows, fixed));
}
