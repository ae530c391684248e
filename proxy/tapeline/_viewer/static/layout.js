// Where each call goes on the timeline. Nothing here touches the page.

export const ROW = 30;
const MOST_ROWS = 12;
const LANE_PADDING = 5;

/** Gives each agent a lane, with as many rows as it had calls in flight at once. */
export function arrange(calls, agents = []) {
  const lanes = new Map(agents.map((agent) => [agent, []]));
  const places = new Map();
  for (const call of calls) {
    if (!lanes.has(call.agent)) lanes.set(call.agent, []);
    const busyUntil = lanes.get(call.agent);
    let row = busyUntil.findIndex((seq) => seq < call.seq);
    if (row < 0)
      row = busyUntil.length < MOST_ROWS ? busyUntil.length : busyUntil.indexOf(Math.min(...busyUntil));
    busyUntil[row] = call.deliveredSeq;
    places.set(call.seq, { call, row });
  }
  let height = 0;
  const bands = new Map();
  for (const [agent, rows] of lanes) {
    const band = {
      agent,
      number: bands.size,
      top: height,
      height: Math.max(rows.length, 1) * ROW + 2 * LANE_PADDING,
    };
    bands.set(agent, band);
    height += band.height;
  }
  const moments = [...new Set(calls.flatMap((call) => [call.seq, call.deliveredSeq]))].sort((a, b) => a - b);
  const rank = new Map(moments.map((seq, place) => [seq, place]));
  const origin = calls[0]?.start ?? 0;
  const spans = { sequence: Math.max(moments.length - 1, 1), time: 0.001 };
  for (const place of places.values()) {
    const { call, row } = place;
    place.lane = bands.get(call.agent);
    place.y = place.lane.top + LANE_PADDING + row * ROW + ROW / 2;
    place.sequence = [rank.get(call.seq), rank.get(call.deliveredSeq)];
    place.time = [call.start - origin, call.end - origin];
    spans.time = Math.max(spans.time, place.time[1]);
  }
  return { lanes: [...bands.values()], places, height, moments, spans };
}

/** A round step between ticks that is at least this large. */
export function tickStep(least) {
  const clock = [15, 30, 60, 120, 300, 600, 1800, 3600].find((step) => least > 10 && step >= least);
  const power = 10 ** Math.floor(Math.log10(least));
  return clock ?? [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}
