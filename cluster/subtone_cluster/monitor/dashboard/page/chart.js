// One chart card. It draws lines {name, colour, dash, x, y, low, high, dots} and marks {x, label, colour}.

const AXIS_FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

const hasDots = ({ x, dots }) => x.length < (dots ? 60 : 2);

class Chart {
  constructor(spec) {
    this.spec = spec;
    this.keys = text("div", "keys");
    this.area = text("div", "plot");
    this.placeholder = empty(spec.absent ?? "No data yet");
    const title = text("div", "title", text("h2", "", spec.title), text("span", "note", spec.note ?? ""));
    this.card = text("section", "card chart", title, this.keys, this.area, this.placeholder);
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.area);
  }

  size() {
    return { width: this.area.clientWidth, height: this.area.clientHeight };
  }

  /** Every chart runs from 0 to the same `end`, so that they can be read down the page. */
  draw(lines, marks, axis, end) {
    Object.assign(this, { lines, marks, axis });
    this.placeholder.hidden = lines.length > 0;
    const columns = lines.flatMap((line) => [line.y, line.low, line.high].filter(Boolean).map((y) => [line.x, y]));
    const data = uPlot.join([...columns, [[0, end], [null, null]]]).slice(0, -1);
    const layout = JSON.stringify([axis.name, lines.map((line) => [line.name, line.colour, !!line.low, hasDots(line)])]);
    if (layout !== this.layout) {
      Object.assign(this, { layout, end });
      this.plot?.destroy();
      this.plot = lines.length ? new uPlot(this.options(), data, this.area) : null;
    } else if (this.plot) {
      const { min, max } = this.plot.scales.x;
      const isZoomed = min > 0 || max < this.end;
      if (!isZoomed) this.end = end;
      this.plot.setData(data, !isZoomed);
    }
    this.showKeys();
  }

  options() {
    const series = [{}];
    const bands = [];
    for (const line of this.lines) {
      const { colour, dash, low } = line;
      const points = { show: hasDots(line), size: 5, fill: colour };
      series.push({ stroke: colour, width: 1.6, dash, spanGaps: true, points });
      if (low) {
        series.push(...[0, 1].map(() => ({ stroke: "transparent", spanGaps: true, points: { show: false } })));
        bands.push({ series: [series.length - 1, series.length - 2], fill: `${colour}26` });
      }
    }
    const axis = (format, more) => ({
      stroke: cssColour("dim"), font: AXIS_FONT, ticks: { show: false }, gap: 4, values: (_, ticks) => ticks.map(format), ...more,
    });
    const [least, most] = this.spec.range ?? [];
    const range = (_, low, high) => {
      const padded = uPlot.rangeNum(least ?? low, high, 0.1, true);
      return [least ?? padded[0], most ?? padded[1]];
    };
    return {
      ...this.size(), series, bands, padding: [13, 14, 0, 0], legend: { show: false },
      scales: { x: { time: false }, y: { range } },
      axes: [
        axis(this.axis.format, { size: 22, space: 60, grid: { show: false }, incrs: this.axis.increments }),
        axis(this.spec.format === percent ? percent : exact, { size: 40, space: 22, grid: { stroke: cssColour("grid"), width: 1 } }),
      ],
      cursor: { y: false, points: { show: false }, sync: { key: "all" } },
      hooks: { draw: [(plot) => this.drawMarks(plot)], setCursor: [() => this.showKeys()] },
    };
  }

  drawMarks(plot) {
    const { ctx, bbox } = plot;
    const ratio = uPlot.pxRatio;
    let freeFrom = -Infinity;
    ctx.save();
    Object.assign(ctx, { lineWidth: ratio, font: AXIS_FONT.replace("11", 10 * ratio), textBaseline: "top", textAlign: "left" });
    ctx.setLineDash([3 * ratio, 3 * ratio]);
    for (const { x, label, colour } of this.marks) {
      const left = plot.valToPos(x, "x", true);
      if (left < bbox.left || left > bbox.left + bbox.width + 1) continue;
      ctx.strokeStyle = ctx.fillStyle = colour;
      ctx.beginPath();
      ctx.moveTo(left, bbox.top);
      ctx.lineTo(left, bbox.top + bbox.height);
      ctx.stroke();
      const width = ctx.measureText(label).width;
      const start = Math.min(left - width / 2, ctx.canvas.width - width);
      if (start > freeFrom) {
        ctx.fillText(label, start, 0);
        freeFrom = start + width + 4 * ratio;
      }
    }
    ctx.restore();
  }

  /** Each line's value under the cursor, or else its latest. */
  showKeys() {
    const pointed = this.plot?.cursor.left >= 0 ? this.plot.posToVal(this.plot.cursor.left, "x") : Infinity;
    const keys = this.lines.map(({ name, colour, dash, x, y }) => {
      const index = Math.max(0, x.findLastIndex((each) => each <= pointed));
      return [name, colour, !!dash, (this.spec.format ?? brief)(y[index])];
    });
    show(this.keys, keys, () => keys.map(([name, colour, dashed, value]) => {
      const swatch = element("i", { style: { color: colour, borderTopStyle: dashed ? "dotted" : "solid" } });
      return text("span", "", swatch, name, text("b", "", value));
    }));
  }
}
