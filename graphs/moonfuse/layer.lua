-- What all layers share: parameters that are declared when they are first needed, unless tensors were assigned in
-- their place, which is how weights are tied.
local check = require "moonfuse.check"
local host = require "moonfuse.host"
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
local signature = require "moonfuse.signature"

---Call it on a tensor. It declares its parameters at the first call, and shares them with later ones.
---@class mf.Layer
---@field weight mf.Tensor
---@field bias mf.Tensor?
---@overload fun(x: mf.Tensor, ...: mf.Tensor): mf.Tensor

---Widths that only a layer's inputs tell, by name.
---@alias mf.Widths table<string, integer>

---A string names one of the mf.Widths.
---@alias mf.SlotShape (integer|string)[]

---One of a layer's parameters.
---@class mf.Slot
---@field key string its field, and the end of its name
---@field shape mf.SlotShape
---@field init mf.Start|fun(widths: mf.Widths): mf.Init
---@field is_absent? boolean whether the layer goes without it, unless one is assigned

---@class mf.LayerPlan
---@field what string such as "linear"
---@field name string
---@field slots mf.Slot[]
---@field frozen boolean
---@field call mf.Signature
---@field measures string[] the names of the last widths of a call's first arguments
---@field inputs? integer the first of those, if it is known already
---@field groups? integer that the inputs are cut into, which gives the width "inputs_per_group"
---@field finish? fun() called as the model is declared
---@field apply fun(weights: table<string, mf.Tensor>, ...): ...

---@class mf.LayerState
---@field plan mf.LayerPlan
---@field widths mf.Widths
---@field weights table<string, mf.Tensor>
---@field is_used? boolean

---Sees a layer's call, and gives what stands for its first result.
---@alias mf.LayerHook fun(plan: mf.LayerPlan, weights: table<string, mf.Tensor>, output: mf.Tensor, ...): mf.Tensor

local layer = {}

local finishers = {} ---@type { origin: any, finish: fun() }[]
local hooks = nil ---@type { hook: mf.LayerHook, outer: table? }? the innermost first

---Notes one width of a layer's inputs, and the one that follows from it.
---@param plan mf.LayerPlan
---@param widths mf.Widths
---@param name string
---@param width integer
function layer.learn(plan, widths, name, width)
  local groups = plan.groups or 1
  widths[name] = width
  if name == "inputs_per_group" then
    widths.inputs = width * groups
  elseif name == "inputs" and width % groups ~= 0 then
    check.fail('%s: "%s" has %d groups, which do not divide its %d input channels', plan.what, plan.name, groups, width)
  elseif name == "inputs" then
    widths.inputs_per_group = math.floor(width / groups)
  end
end

---@param plan mf.LayerPlan
---@param slot mf.Slot
---@param widths mf.Widths
---@return mf.Tensor
function layer.declare(plan, slot, widths)
  local shape, init = {}, slot.init
  for at, width in ipairs(slot.shape) do
    shape[at] = widths[width] or width
  end
  if type(init) == "function" then
    init = init(widths)
  end
  -- Through the public module, which is still loading when this one is, and which a script may have changed.
  local parameter = require("moonfuse").parameter(plan.name .. "." .. slot.key, shape, init)
  return plan.frozen and parameter:freeze() or parameter
end

local function fail(state, format, ...)
  check.fail('%s: "%s" ' .. format, state.plan.what, state.plan.name, ...)
end

local function knows_its_widths(state)
  for _, name in ipairs(state.plan.measures) do
    if not state.widths[name] then
      return false
    end
  end
  return true
end

local function weight_in(state, slot)
  if not state.weights[slot.key] and not slot.is_absent then
    state.weights[slot.key] = layer.declare(state.plan, slot, state.widths)
  end
  return state.weights[slot.key]
end

local function declare_the_rest(state)
  for _, slot in ipairs(state.plan.slots) do
    weight_in(state, slot)
  end
end

local function slot_called(state, key)
  local keys = {}
  for at, slot in ipairs(state.plan.slots) do
    if slot.key == key then
      return slot
    end
    keys[at] = slot.key
  end
  fail(state, "has no field %s; it has %s, and takes settings when made", check.show(key), table.concat(keys, ", "))
end

local function get(state, key)
  local slot = slot_called(state, key)
  if not (state.weights[key] or slot.is_absent or knows_its_widths(state)) then
    local or_say = #state.plan.measures == 1 and ", or make it with { inputs = WIDTH }" or ""
    fail(state, "has no %s yet, since the width of its input is unknown; call it first%s", key, or_say)
  end
  return weight_in(state, slot)
end

---Refuses a tensor that does not have the slot's shape, and learns from it the widths that were unknown.
local function fit(state, slot, tensor)
  local shape, wanted = tensor.shape, {}
  local fits = tensor.dtype == "float" and #shape == #slot.shape
  for at, width in ipairs(slot.shape) do
    wanted[at] = state.widths[width] or width
    fits = fits and type(shape[at]) == "number" and (shape[at] == wanted[at] or type(wanted[at]) == "string")
  end
  if not fits then
    fail(state, "needs a %s of f32[%s], not %s", slot.key, table.concat(wanted, ", "), tensor)
  end
  for at, width in ipairs(slot.shape) do
    if type(width) == "string" then
      layer.learn(state.plan, state.widths, width, shape[at])
    end
  end
end

local function set(state, key, tensor)
  local slot = slot_called(state, key)
  if state.is_used then
    fail(state, "has been used with its own %s already; assign the field before the first call", key)
  elseif tensor == nil and slot.is_absent and not state.weights[key] then
    return
  elseif not is.tensor.accept(tensor, key) then
    fail(state, "needs a tensor as its %s, not %s", key, check.show(tensor))
  elseif state.plan.frozen and not leaves.is_frozen(tensor) then
    fail(state, "is frozen, but its new %s is not a frozen parameter; use :freeze(), or leave `frozen` out", key)
  end
  fit(state, slot, tensor)
  state.weights[key] = tensor
end

local function measure(state, name, x)
  local shape, known = x.shape, state.widths[name]
  local width = shape[#shape]
  if type(width) ~= "number" then
    fail(state, "takes an input whose last axis is a width, not %s", x)
  elseif known and known ~= width then
    local slot = state.plan.slots[1]
    local because = state.weights[slot.key] and (", as its %s is %s"):format(slot.key, state.weights[slot.key])
    fail(state, "takes width %d%s, but the input is %s", known, because or "", x)
  end
  layer.learn(state.plan, state.widths, name, width)
end

---Calls `body` with other hooks in force, and puts the old ones back even if it fails.
local function call_under(other_hooks, body, ...)
  local old = hooks
  hooks = other_hooks
  local results = table.pack(pcall(body, ...))
  hooks = old
  if not results[1] then
    error(results[2], 0)
  end
  return table.unpack(results, 2, results.n)
end

---Calls `body`, and shows the hook each layer that it calls. The layers that a hook itself calls are shown to none.
---@param hook mf.LayerHook
---@param body function
---@return any ... the body's results
function layer.with_hook(hook, body, ...)
  return call_under({ hook = hook, outer = hooks }, body, ...)
end

local function apply(state, ...)
  local results, link = table.pack(state.plan.apply(state.weights, ...)), hooks
  while link do
    results[1], link = call_under(nil, link.hook, state.plan, state.weights, results[1], ...), link.outer
  end
  return table.unpack(results, 1, results.n)
end

local function call(state, ...)
  local measures, operands = state.plan.measures, { ... }
  for at = 1, #measures do
    measure(state, measures[at], operands[at])
  end
  if not state.is_used then
    declare_the_rest(state)
    state.is_used = true
  end
  return apply(state, ...)
end

---A layer that knows its shapes and was never called still has its parameters.
local function finish(state)
  if not state.is_used and knows_its_widths(state) then
    declare_the_rest(state)
    state.is_used = true
  end
  if state.plan.finish then
    state.plan.finish()
  end
end

---Has a function called as the model is declared, as if from the user's current line.
---@param callback fun()
function layer.at_finish(callback)
  finishers[#finishers + 1] = { origin = host.origin(), finish = callback }
end

---@param plan mf.LayerPlan
---@return any layer
function layer.new(plan)
  local state = { plan = plan, widths = {}, weights = {} }
  if plan.inputs then
    layer.learn(state.plan, state.widths, "inputs", plan.inputs)
  end
  layer.at_finish(function()
    finish(state)
  end)
  local public = signature.define(plan.what, plan.call, function(...)
    return call(state, ...)
  end)
  return setmetatable({}, {
    __call = function(_, ...)
      return public(...)
    end,
    __index = function(_, key)
      return get(state, key)
    end,
    __newindex = function(_, key, tensor)
      set(state, key, tensor)
    end,
    __pairs = function()
      return next, state.weights
    end,
  })
end

---Does what was put off until the model is declared.
function layer.finish_all()
  local origin = host.origin()
  for _, finisher in ipairs(finishers) do
    host.set_origin(finisher.origin)
    finisher.finish()
  end
  host.set_origin(origin)
end

return layer
