// Fused attention, forward and backward. A strip of queries holds whole rows of scores, so the
// softmax need not be the online one, and the backward needs nothing saved from the forward.
#include "compiler/backend/cpu/Emitters.h"
#include "compiler/backend/cpu/HeadTask.h"
#include "dialects/kernel/Dropout.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// One query's row of a strip of scores. `Op` is the attention or its gradient.
template <typename Op>
class ScoreRow {
public:
  ScoreRow(KernelBuilder &builder, const HeadTask &task, Op op, Range strip, Expr offset)
      : b(builder), task(task), op(op), row(strip.first + offset),
        end(roundUp(task.getVisibleKeys(strip.first + strip.count), b.getVectorWidth())),
        rngKeys(op.getRngKeys() ? task.loadRowValue(op.getRngKeys(), row) : 0) {}

  /// Adds the attention bias. The scores are not yet scaled, so the bias is divided by the scale.
  void addBias(Pointer scores) {
    Matrix bias = task.getScores(op.getBias());
    b.forEachVector(0, end, [&](const Lanes &keys) {
      Expr term =
          b.load(bias.data + row * bias.stride, keys) * (1 / op.getScale().convertToDouble());
      b.store(scores, keys, b.load(scores, keys) + term);
    });
  }

  /// Turns Q·Kᵀ into unnormalized softmax weights, and returns their sum before dropout. A masked
  /// key gets exactly zero, so padding changes no bit of the result.
  Expr exponentiate(Pointer scores, Pointer weights, bool withDropout) {
    // Masked loads and stores are slow, so both passes over the row use whole vectors. Without a
    // key mask, only the last vector can contain masked keys.
    int64_t width = b.getVectorWidth();
    Expr visible = task.getVisibleKeys(row + 1);
    auto getScore = [&](const Lanes &keys) {
      Expr score = b.load(scores, b.getLanes(keys.first, width));
      return keys.mask || op.getMask() ? task.maskKeys(score, row, keys, op.getMask()) : score;
    };
    Expr rowMax =
        b.reduce(visible, vector::CombiningKind::MAXNUMF, graph::ScoresOp::maskedScore,
                 [&](const Lanes &keys, Expr partial) { return max(partial, getScore(keys)); });
    Expr total = sum(visible, [&](const Lanes &keys) {
      Expr weight = exp((getScore(keys) - rowMax) * op.getScale().convertToDouble());
      Expr kept = withDropout ? weight * getDropoutFactor(keys) : weight;
      b.store(weights, b.getLanes(keys.first, width), b.round(kept, weights.element));
      return weight;
    });
    if (op.getHeads().getCausal())
      b.forEachVector(roundUp(visible, width), end,
                      [&](const Lanes &keys) { b.store(weights, keys, 0.0); });
    return total;
  }

  /// On entry, `scores` holds the row of Q·Kᵀ and `dP` the gradient of the weights after dropout.
  /// On return, `scores` holds those weights and `dP` the gradient of the scaled scores, dS.
  void differentiate(Pointer scores, Pointer dP) {
    Expr normalizer = 1.0 / exponentiate(scores, scores, /*withDropout=*/false);
    Pointer weights = b.allocate(b.getF32Type(), op.getHeads().getLength() + b.getVectorWidth());
    Expr delta = sum(end, [&](const Lanes &keys) {
      Expr weight = b.load(scores, keys) * normalizer;
      Expr dropped = weight * getDropoutFactor(keys);
      Expr term = dropped * b.load(dP, keys);
      b.store(weights, keys, weight);
      b.store(scores, keys, dropped);
      b.store(dP, keys, term);
      return term;
    });
    b.forEachVector(0, end, [&](const Lanes &keys) {
      Expr correction = b.load(weights, keys) * delta;
      b.store(dP, keys, b.load(dP, keys) - correction);
    });
  }

private:
  Expr sum(Expr count, function_ref<Expr(const Lanes &)> getTerm) {
    return b.reduce(count, vector::CombiningKind::ADD, 0,
                    [&](const Lanes &keys, Expr partial) { return partial + getTerm(keys); });
  }

  /// The same mask that graph.dropout would apply to the unfused tensor of weights.
  Expr getDropoutFactor(const Lanes &keys) {
    if (!op.getRngKeys())
      return 1.0;
    Expr first = (task.getHead() * op.getHeads().getLength()).convert(b.getI32Type());
    return kernel::getDropoutFactor(rngKeys, b.getScalar(op.getKey()), keys.columns + first,
                                    op.getRate()->convertToDouble());
  }

  KernelBuilder &b;
  const HeadTask &task;
  Op op;
  Expr row;
  Expr end;
  Expr rngKeys;
};

/// dK or dV of one head. Every strip of queries adds to it.
class KeyGradient {
public:
  KeyGradient(KernelBuilder &builder, const HeadTask &task, graph::HeadsAttr heads)
      : b(builder), task(task), heads(heads),
        accumulators(RowBlock::allocate(b, b.getF32Type(), heads.getLength(), heads.getSize())) {
    int64_t columns = llvm::alignTo(heads.getSize(), b.getTarget().getTileColumns());
    b.loop(0, task.getLength(), 1, [&](Expr row) {
      b.forEachVector(0, columns,
                      [&](const Lanes &lanes) { b.store(accumulators.row(row), lanes, 0.0); });
    });
  }

  /// Adds weightsᵀ · the strip's rows of `projection`.
  void add(const RowBlock &weights, const Matrix &projection, Range strip) const {
    Expr keys = task.getVisibleKeys(strip.first + strip.count);
    RowBlock lhs = RowBlock::allocate(b, b.getF32Type(), heads.getLength(), HeadTask::longStrip);
    Matrix transposed{weights.data, weights.stride, strip.count, weights.stride, true};
    stage(b, transposed, {0, keys}, {0, strip.count}, lhs);
    Panels rhs = Panels::allocate(b, task.getMicrokernel(), HeadTask::longStrip, heads.getSize());
    stage(b, projection, strip, {0, heads.getSize()}, rhs);
    multiply(b, {task.getMicrokernel(), lhs, rhs, accumulators, keys, heads.getSize(), strip.count,
                 /*accumulate=*/1});
  }

  void store(const Matrix &destination, double scale) const {
    task.storeStrip(accumulators, {0, task.getLength()}, destination, [&](Expr) { return scale; });
  }

private:
  KernelBuilder &b;
  const HeadTask &task;
  graph::HeadsAttr heads;
  RowBlock accumulators;
};

enum Part { Query, Key, Values };

} // namespace

void emit(KernelBuilder &b, graph::AttentionOp root) {
  ValueRange projections = root.getProjections();
  Pointer totals = b.allocate(b.getF32Type(), HeadTask::shortStrip);
  graph::HeadsAttr heads = root.getHeads();
  Type stored = getElementTypeOrSelf(projections[0]);
  HeadTask::forEach(b, root.getSpans(), heads, HeadTask::shortStrip, stored, [&](HeadTask &task) {
    Panels keys = task.stagePanels(task.getProjection(projections, Key).transposed());
    Panels values = task.stagePanels(task.getProjection(projections, Values));
    task.forEachStrip([&](Range strip) {
      RowBlock scores = task.multiplyByKeys(task.getProjection(projections, Query), strip, keys);
      Type element = task.getMicrokernel().getLhsElement();
      RowBlock weights =
          element.isF32() ? scores
                          : RowBlock::allocate(b, element, HeadTask::shortStrip, heads.getLength());
      b.loop(0, strip.count, 1, [&](Expr offset) {
        task.prefetchUpcoming(strip.first + offset, projections, /*parts=*/3);
        task.prefetchUpcoming(strip.first + offset, root.getResult(), /*parts=*/1);
        ScoreRow row(b, task, root, strip, offset);
        if (root.getBias())
          row.addBias(scores.row(offset));
        b.store(totals + offset,
                row.exponentiate(scores.row(offset), weights.row(offset), /*withDropout=*/true));
      });
      Expr visible = task.getVisibleKeys(strip.first + strip.count);
      task.storeStrip(task.multiplyByValues(weights, strip.count, visible, values), strip,
                      task.getProjection(root.getResult()),
                      [&](Expr offset) { return 1.0 / b.load(totals + offset); });
    });
  });
}

void emit(KernelBuilder &b, graph::AttentionGradOp root) {
  ValueRange projections = root.getProjections();
  ValueRange gradients = root.getGradients();
  double scale = root.getScale().convertToDouble();
  HeadTask::forEach(
      b, root.getSpans(), root.getHeads(), HeadTask::longStrip, b.getF32Type(),
      [&](HeadTask &task) {
        Matrix queries = task.getProjection(projections, Query);
        Matrix dO = task.getProjection(root.getGradient());
        Panels keys = task.stagePanels(task.getProjection(projections, Key));
        Panels keyColumns = task.stagePanels(task.getProjection(projections, Key).transposed());
        Panels valueColumns =
            task.stagePanels(task.getProjection(projections, Values).transposed());
        KeyGradient dK(b, task, root.getHeads());
        KeyGradient dV(b, task, root.getHeads());

        task.forEachStrip([&](Range strip) {
          RowBlock scores = task.multiplyByKeys(queries, strip, keyColumns);
          RowBlock dP = task.multiplyByKeys(dO, strip, valueColumns);
          b.loop(0, strip.count, 1, [&](Expr offset) {
            ScoreRow(b, task, root, strip, offset)
                .differentiate(scores.row(offset), dP.row(offset));
          });
          Expr visible = task.getVisibleKeys(strip.first + strip.count);
          task.storeStrip(task.multiplyByValues(dP, strip.count, visible, keys), strip,
                          task.getProjection(gradients, Query), [&](Expr) { return scale; });
          dK.add(dP, queries, strip);
          dV.add(scores, dO, strip);
        });
        dK.store(task.getProjection(gradients, Key), scale);
        dV.store(task.getProjection(gradients, Values), 1);
      });
}

} // namespace kiln::cpu
