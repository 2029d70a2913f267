-- Products whose depth is a count: the ring of kernel/blocks.h, depths of several panels, and OpenBLAS. All terms are
-- small integers, so every order of summing them gives the same, and so does bfloat16.
local mf = require "moonfuse"
local t = require "harness"

local ROW_PERIOD, COLUMN_PERIOD = 11, 13 -- they divide no tile or vector, and keep the expected sums few

-- These serve for tensors and for numbers.
local function left(k, row)
  return (k % 17 * (row % ROW_PERIOD + 1) + k % 7) % 19 - 9
end

local function right(k, column)
  return (k % 23 * (column % COLUMN_PERIOD + 1) + k % 5) % 29 - 14
end

local function expected(depth, batches, rows, columns)
  local sums = t.list(ROW_PERIOD * COLUMN_PERIOD, function(at)
    local row, sum = math.floor(at / COLUMN_PERIOD), 0
    for k = 0, depth - 1 do
      sum = sum + left(k, row) * right(k, at)
    end
    return sum
  end)
  return t.list(batches * rows * columns, function(at)
    local row, batch = math.floor(at / columns), math.floor(at / (rows * columns))
    return sums[row % ROW_PERIOD * COLUMN_PERIOD + (batch * columns + at % columns) % COLUMN_PERIOD + 1] * 2 + 1
  end)
end

-- `typical` chooses between tiles and OpenBLAS. A ring forms from a depth of 96 a thread. A panel holds 1024, or twice
-- that in bfloat16.
local function product(name, typical, batches, rows, columns, left_is_plain)
  t.case(name, function()
    local count = t.count(typical)
    local k = mf.iota(count):reshape(count, 1, 1)
    local a = left(k, mf.iota(batches * rows):reshape(batches, rows))
    local b = right(k, mf.iota(batches * columns):reshape(batches, columns))
    local equation = "kbr,kbc->brc"
    if left_is_plain then
      a, equation = left(mf.iota(count), mf.iota(batches * rows):reshape(batches, rows, 1)), "brk,kbc->brc"
    end
    local output = t.output(mf.einsum(equation, a, b) * 2 + 1)
    t.verify(function(run)
      for _, trial in ipairs {
        { 2, 0 },
        { 2, 191 },
        { 2, 192 },
        { 3, 290 },
        { 4, 400 },
        { 5, 483 },
        { 1, 1025 },
        { 2, 2100 },
        { 1, 2101 },
      } do
        local threads, depth = trial[1], trial[2]
        local got = run({ program = "infer", threads = threads }, { [count.name] = depth })[1][output]
        local what = ("the product of depth %d at %d threads"):format(depth, threads)
        local complaint = t.compare(what, got, expected(depth, batches, rows, columns), 0)
        if complaint then
          return complaint
        end
      end
    end)
  end)
end

product("threads share rows, and only the last has two strips of them", 1, 1, 241, 67)
product("sums fill their room, and rows take several blocks", 1, 1, 1153, 250)
product("threads share columns, and some own none", 1, 1, 3, 20)
product("each product of a batch forms its own ring", 1, 3, 9, 10)
product("blocks are wide while the depth is short", 1, 1, 13, 1100)
product("a left operand that is read where it lies", 1, 1, 31, 70, true)
product("a deep product goes to OpenBLAS", 1100, 1, 257, 259)

return t.model()
