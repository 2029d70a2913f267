-- What a graph starts from: counts, inputs, parameters, states and constants.
local check = require "moonfuse.check"
local host = require "moonfuse.host"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---How a parameter starts: centre + spread * a draw from N(0, 1) or U(-1, 1).
---@class mf.Init
---@field distribution "normal"|"uniform"
---@field centre number
---@field spread number
---@field zero_row? integer a row that starts as zeros, counting from 1
---@field values? mf.Tensor which take the place of the centre

---What `init` takes. A tensor must broadcast to the weight's shape, and be made of constants alone.
---@alias mf.Start mf.Init|mf.Tensor|number

---@class mf.Tensor
local Tensor = tensor.methods
local leaves = {}

local parameters, frozen, training = {}, {}, {}

local function broadcast_start(role, name, shape, values)
  local own = values.shape
  local fits = #own <= #shape
  for at, axis in ipairs(own) do
    fits = fits and (axis == 1 or axis == shape[#shape - #own + at])
  end
  if not fits then
    check.fail('%s: "%s" is %s, so it cannot start as %s', role, name, ir.constant("float", shape, 0), values)
  end
  return ir.broadcast(values:float(), shape)
end

local function declare(role, name, dtype, shape, details)
  local distribution, centre, spread = details.distribution, details.centre, details.spread
  local values = details.values and broadcast_start(role, name, shape, details.values)
  return ir.declare(role, name, dtype, shape, distribution, centre, spread, details.zero_row, details.into, values)
end

local function as_init(init)
  if tensor.is(init) then
    return { distribution = "normal", centre = 0, spread = 0, values = init }
  end
  return type(init) == "number" and { distribution = "normal", centre = init, spread = 0 } or init
end

local function new_init(fields)
  return sealed.seal(fields, "an initialiser", "make another with mf.normal or mf.uniform")
end

---An axis whose size is read from the inputs of each batch.
---@param name string
---@param typical? integer the size that the compiler plans for
---@return mf.Count
function leaves.count(name, typical)
  return ir.count(name, 0, typical)
end

---An axis that has its own size in each row of `parent`.
---@param name string
---@param parent mf.Count
---@param typical? integer the size that the compiler plans for
---@param settings? { nonempty?: boolean } whether to refuse a size of 0
---@return mf.Count
function leaves.ragged(name, parent, typical, settings)
  ---@cast settings -?
  return ir.count(name, parent, typical, settings.nonempty)
end

---Floats that come with each batch.
---@param name string
---@param shape mf.Shape
---@return mf.Tensor
function leaves.input(name, shape)
  return declare("input", name, "float", shape, {})
end

---Integers that come with each batch.
---@param name string
---@param shape mf.Shape
---@param settings? { into?: mf.Count } the count that they are row numbers of, so that batching renumbers them
---@return mf.Tensor
function leaves.indices(name, shape, settings)
  ---@cast settings -?
  return declare("input", name, "int", shape, { into = settings.into or nil })
end

---@param mean? number 0 unless given
---@param deviation? number 1 unless given
---@return mf.Init
function leaves.normal(mean, deviation)
  return new_init { distribution = "normal", centre = mean, spread = deviation }
end

---@param low number
---@param high number
---@return mf.Init
function leaves.uniform(low, high)
  check.number("uniform: high", high, low)
  return new_init { distribution = "uniform", centre = (low + high) / 2, spread = (high - low) / 2 }
end

---The same initialiser, but for one row, from 0, which starts as zeros.
---@param init mf.Start
---@param row integer
---@return mf.Init
function leaves.with_zero_row(init, row)
  local usual = as_init(init)
  return {
    distribution = usual.distribution,
    centre = usual.centre,
    spread = usual.spread,
    values = usual.values,
    zero_row = row + 1,
  }
end

---A weight, which the optimizer trains.
---@param name string
---@param shape integer[]
---@param init? mf.Start N(0, 0.1²) unless given
---@return mf.Tensor
function leaves.parameter(name, shape, init)
  local parameter = declare("parameter", name, "float", shape, as_init(init or leaves.normal(0, 0.1)))
  parameters[#parameters + 1] = parameter
  frozen[parameter] = host.is_frozen(name)
  return parameter
end

---Keeps a parameter from training.
---@return mf.Tensor
function Tensor:freeze()
  check.that(frozen[self] ~= nil, "freeze: the tensor", "a parameter", self)
  if training[self] then
    check.ignored("freeze: mf.model has given %s to the optimizer already; freeze it before that", self.name)
  end
  frozen[self] = true
  return self
end

---@param x mf.Tensor
---@return boolean? nil if it is not a parameter
function leaves.is_frozen(x)
  return frozen[x]
end

---The parameters that train, in the order that they were declared.
---@return mf.Tensor[]
function leaves.parameters()
  local trained = {}
  for _, parameter in ipairs(parameters) do
    trained[#trained + 1] = not frozen[parameter] and parameter or nil
  end
  return trained
end

---Calls a block, and lists the parameters that it declared and left to train.
---@param block fun()
---@return mf.Tensor[]
function leaves.parameters_from(block)
  local earlier, declared = #parameters, {}
  block()
  for at = earlier + 1, #parameters do
    declared[#declared + 1] = not frozen[parameters[at]] and parameters[at] or nil
  end
  return declared
end

---The same as `parameters`, for the optimizer: from now on they cannot be frozen.
---@return mf.Tensor[]
function leaves.start_training()
  local trained = leaves.parameters()
  for _, parameter in ipairs(trained) do
    training[parameter] = true
  end
  return trained
end

---Whether a shell pattern matches any parameter, frozen or not.
---@param pattern string
---@return boolean
function leaves.has_parameter_like(pattern)
  for _, parameter in ipairs(parameters) do
    if host.matches(pattern, parameter.name) then
      return true
    end
  end
  return false
end

---Memory that lasts from step to step, and that only mf.update changes.
---@param name string
---@param shape integer[]
---@param init? mf.Start 0 unless given
---@return mf.Tensor
function leaves.state(name, shape, init)
  return declare("state", name, "float", shape, as_init(init or 0))
end

---@param shape mf.Shape
---@param value number
---@return mf.Tensor floats
function leaves.full(shape, value)
  return ir.constant("float", shape, value)
end

local function flatten(values, shape, depth, flat)
  if depth > #shape then
    check.that(type(values) == "number", "tensor: an element", "a number", values)
    flat[#flat + 1] = values
    flat.dtype = math.type(values) == "float" and "float" or flat.dtype
    return flat
  end
  check.that(type(values) == "table" and #values == shape[depth], "tensor: each row", "as long as the first", values)
  for key in next, sealed.contents(values) do
    if math.type(key) ~= "integer" or key < 1 or key > #values then
      check.ignored(
        "tensor: a list of values has the field %s; for floats write 1.0, and for integers 1",
        check.show(key)
      )
    end
  end
  for at = 1, #values do
    flatten(values[at], shape, depth + 1, flat)
  end
  return flat
end

---A constant from a number or from nested lists. It holds integers if they all are.
---@param values number|table
---@return mf.Tensor
function leaves.tensor(values)
  local shape, row = {}, values
  while type(row) == "table" do
    shape[#shape + 1], row = #row, row[1]
  end
  local flat = flatten(values, shape, 1, { dtype = "int" })
  return #shape == 0 and ir.constant(flat.dtype, shape, values) or ir.literal(flat.dtype, shape, flat)
end

---The integers 0, 1, 2, ... along an axis: [axis], or [parent, axis] if it is ragged.
---@param axis mf.Axis
---@return mf.Tensor
function leaves.iota(axis)
  local parent = type(axis) ~= "number" and tensor.is_count(axis) and axis.parent
  return parent and ir.iota({ parent, axis }, 1) or ir.iota({ axis }, 0)
end

local NAME, SHAPE, INIT = is.string "name", is.shape "shape", is.init "init?"

local FINITE = is.such_that("a finite number", function(value)
  return type(value) == "number" and math.abs(value) < math.huge
end)

local TOP_COUNT = is.such_that("a top-level count", function(value)
  return tensor.is_count(value) and not value.parent
end)

local FLOAT = is.kind("a number that a float can hold", function(value)
  if math.type(value) == "integer" and string.unpack("f", string.pack("f", value)) ~= value then
    return nil, "for integers write mf.tensor(value):expand(shape), and for the nearest float value + 0.0"
  end
  return type(value) == "number" and value or nil
end)

local VALUES = is.such_that("a number or nested lists of numbers", function(value)
  return type(value) == "number" or type(value) == "table"
end, { has_fields = true })

signature.enforce(leaves, {
  count = { NAME, is.positive("typical?", 32) },
  ragged = { NAME, is.count "parent", is.positive("typical?", 20), settings = { is.boolean("nonempty", false) } },
  input = { NAME, SHAPE },
  indices = { NAME, SHAPE, settings = { TOP_COUNT "into?" } },
  normal = { FINITE("mean?", 0), is.amount("deviation|std?", 1) },
  uniform = { FINITE "low", FINITE "high" },
  parameter = { NAME, SHAPE, INIT },
  state = { NAME, SHAPE, INIT },
  full = { SHAPE, FLOAT "value" },
  tensor = { VALUES "values" },
  iota = { is.axis "axis" },
})
signature.enforce(Tensor, { freeze = { is.tensor "x" } })

return leaves
