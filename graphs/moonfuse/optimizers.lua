-- Optimizers, with PyTorch's arithmetic. Factors that are the same for every element are scalars of their own,
-- so that the loop over the elements stays short.
local check = require "moonfuse.check"
local host = require "moonfuse.host"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local leaves = require "moonfuse.leaves"
local maps = require "moonfuse.maps"
local sealed = require "moonfuse.sealed"
local signature = require "moonfuse.signature"
local tensor = require "moonfuse.tensor"

---@class mf.Optimizer
---@field add_updates fun(parameters: mf.Tensor[]) mf.model calls it once, with the parameters that train

---@class mf.OptimizerSettings
---@field rate? mf.Operand|fun(name: string): mf.Operand a number, a scalar tensor, or either for each parameter
---@field clip_norm? number scales all gradients down so that their joint norm is at most this; 0 for never
---@field clip_value? number clamps each element of each gradient; 0 for never
---@field accumulate? integer the steps whose gradients are averaged for each update
---@field weight_decay? number
---@field no_decay? string[] shell patterns of the parameters that do not decay

---@class mf.SgdSettings: mf.OptimizerSettings
---@field momentum? number
---@field nesterov? boolean

---@class mf.AdamSettings: mf.OptimizerSettings
---@field betas? number[]
---@field eps? number

local optimizers = {}

---@type mf.Tensor? while an optimizer that accumulates is being built: whether this step makes an update
local is_due = nil

---Gives a state or parameter its value for the next step. In the rule of an optimizer that accumulates, it does so
---only on the steps that update.
---@param target mf.Tensor
---@param value mf.Tensor
function optimizers.update(target, value)
  ir.add_update(target, is_due and maps.where(is_due, value, target) or value)
end

---The number of the update that this step belongs to, from 1.
local function update_number(settings)
  return settings.accumulate > 1 and ((ir.step_number() - 1) / settings.accumulate):floor() + 1 or ir.step_number()
end

---The run's last step does too, or the batches since the update before would be lost.
local function ends_an_update(settings)
  local step = ir.step_number()
  return step:eq(update_number(settings) * settings.accumulate):maximum(step:eq(ir.total_steps()))
end

local function mean_gradient(parameter, settings)
  if not is_due then
    return ir.gradient_of(parameter)
  end
  local earlier = leaves.state(parameter.name .. ".accumulated", parameter.shape)
  local sum = earlier + ir.gradient_of(parameter)
  ir.add_update(earlier, maps.where(is_due, 0.0, sum))
  return sum / (ir.step_number() - (update_number(settings) - 1) * settings.accumulate)
end

local function clipped_gradients(parameters, settings)
  local gradients, squares = {}, nil
  for n, parameter in ipairs(parameters) do
    gradients[n] = mean_gradient(parameter, settings)
    if settings.clip_value > 0 then
      gradients[n] = gradients[n]:clamp(-settings.clip_value, settings.clip_value)
    end
    if settings.clip_norm > 0 then
      local own = gradients[n]:square():sum():named(parameter.name .. ".squared_norm")
      squares = squares and (squares + own):named "gradients.squared_norm" or own
    end
  end
  if squares then
    local scale = (settings.clip_norm / (squares:sqrt() + 1e-6)):minimum(1):named "clip_scale"
    for n, gradient in ipairs(gradients) do
      gradients[n] = gradient * scale
    end
  end
  return gradients
end

local function is_rate(rate)
  return type(rate) == "number" and rate >= 0 or tensor.is(rate) and rate:dim() == 0
end

local function rate_of(what, parameter, rate)
  if type(rate) == "function" then
    rate = rate(parameter.name)
  end
  check.that(is_rate(rate), what .. ": the rate", "a number, 0 or more, or a scalar tensor", rate)
  return rate
end

local function decay_of(parameter, settings)
  for _, pattern in ipairs(settings.no_decay) do
    if host.matches(pattern, parameter.name) then
      return 0
    end
  end
  return settings.weight_decay
end

---One list may serve many models, so a pattern may match nothing. It is refused if the whole list does so, or if it
---was meant as part of a name.
local function check_no_decay(what, patterns)
  local idle = {}
  for _, pattern in ipairs(patterns) do
    idle[#idle + 1] = not leaves.has_parameter_like(pattern) and pattern or nil
  end
  for _, pattern in ipairs(idle) do
    if #idle == #patterns or leaves.has_parameter_like("*" .. pattern .. "*") then
      check.ignored('%s: no_decay has "%s", which matches no parameter\'s whole name, as "*.bias" might', what, pattern)
    end
  end
end

local function make(what, settings, rule)
  local origin = host.origin() -- the update is built later, but belongs to this line
  local function add_updates(parameters)
    host.set_origin(origin)
    check_no_decay(what, settings.weight_decay > 0 and settings.no_decay or {})
    is_due = settings.accumulate > 1 and ends_an_update(settings) or nil
    for n, gradient in ipairs(clipped_gradients(parameters, settings)) do
      local parameter = parameters[n]
      local rate = rate_of(what, parameter, settings.rate)
      host.set_origin(origin)
      local updated = rule(parameter, gradient, rate, decay_of(parameter, settings))
      optimizers.update(parameter, tensor.check(what .. ": the new value", updated))
    end
    is_due = nil
  end
  return sealed.seal({ add_updates = add_updates }, "an optimizer", "give settings in the call that makes it")
end

local function with_l2(gradient, parameter, decay)
  return decay > 0 and gradient + parameter * decay or gradient
end

---The next value of a state that belongs to a parameter.
local function advance(parameter, name, next_value)
  local state = leaves.state(parameter.name .. "." .. name, parameter.shape)
  local value = next_value(state):named(name)
  optimizers.update(state, value)
  return value
end

local RATE = is.such_that("a number, 0 or more, a scalar tensor, or a function that gives either", function(rate)
  return type(rate) == "function" or is_rate(rate)
end)

local function common_settings(weight_decay)
  return {
    RATE("rate", 1e-3),
    is.amount("clip_norm", 0),
    is.amount("clip_value", 0),
    is.amount("weight_decay", weight_decay),
    is.list_of(is.string, "a list of patterns")("no_decay", {}),
    is.positive("accumulate", 1),
  }
end

---A weight_decay that is given as 0 is let through, since an option may have set it.
local function find_conflict(settings, given)
  return settings.nesterov and settings.momentum == 0 and "nesterov needs a momentum above 0"
    or settings.no_decay[1]
      and settings.weight_decay == 0
      and not given.weight_decay
      and "no_decay needs a weight_decay"
end

local read_common = signature.fields("optimizer", common_settings(0), find_conflict)

---An optimizer of your own: `rule` gives a parameter's new value, and keeps its memory in mf.state.
---@param settings mf.OptimizerSettings
---@param rule fun(parameter: mf.Tensor, gradient: mf.Tensor, rate: mf.Operand, decay: number): mf.Tensor
---@return mf.Optimizer
function optimizers.optimizer(settings, rule)
  return make("optimizer", read_common(settings or nil), rule)
end

---@param settings? mf.SgdSettings
---@return mf.Optimizer
function optimizers.sgd(settings)
  ---@cast settings -?
  local momentum = settings.momentum
  return make("sgd", settings, function(parameter, gradient, rate, decay)
    local direction = with_l2(gradient, parameter, decay)
    if momentum > 0 then
      local velocity = advance(parameter, "momentum_buffer", function(old)
        return old * momentum + direction
      end)
      direction = settings.nesterov and direction + velocity * momentum or velocity
    end
    return parameter - direction * rate
  end)
end

---1 - beta^step, without the cancellation that float32 suffers when beta is near 1.
local function bias_correction(beta, settings)
  return (update_number(settings) * math.log(beta)):expm1():neg()
end

local function adam_step(settings, parameter, gradient, rate)
  local beta1, beta2 = settings.betas[1], settings.betas[2]
  local mean = advance(parameter, "exp_avg", function(old)
    return old * beta1 + gradient * (1 - beta1)
  end)
  local mean_square = advance(parameter, "exp_avg_sq", function(old)
    return old * beta2 + gradient:square() * (1 - beta2)
  end)
  local step_size = (rate / bias_correction(beta1, settings)):named "step_size"
  local root_correction = bias_correction(beta2, settings):rsqrt():named "root_correction"
  return mean * step_size / (mean_square:sqrt() * root_correction + settings.eps)
end

---Adam. Its weight decay is added to the gradient.
---@param settings? mf.AdamSettings
---@return mf.Optimizer
function optimizers.adam(settings)
  return make("adam", settings, function(parameter, gradient, rate, decay)
    return parameter - adam_step(settings, parameter, with_l2(gradient, parameter, decay), rate)
  end)
end

---Adam whose weight decay, 0.01 unless given, shrinks the weights directly.
---@param settings? mf.AdamSettings
---@return mf.Optimizer
function optimizers.adamw(settings)
  return make("adamw", settings, function(parameter, gradient, rate, decay)
    local decayed = decay > 0 and parameter * (1 - rate * decay) or parameter
    return decayed - adam_step(settings, parameter, gradient, rate)
  end)
end

local BETA_LIST = is.list_of(
  is.such_that("a beta", function(beta)
    return type(beta) == "number" and beta >= 0 and beta < 1
  end),
  "betas"
)
local BETAS = is.kind("two numbers, from 0 to below 1", function(value, what)
  local betas, advice = BETA_LIST.accept(value, what)
  return betas and #betas == 2 and betas or nil, advice
end)
local ADAM = { BETAS("betas", { 0.9, 0.999 }), is.amount("eps", 1e-8) }
local SGD = { is.fraction("momentum", 0), is.boolean("nesterov", false) }

local function with_settings(own, weight_decay)
  return { settings = signature.join(common_settings(weight_decay), own), conflict = find_conflict }
end

signature.enforce(optimizers, {
  update = { is.tensor "target", is.tensor "value" },
  optimizer = { is.table "settings?", is.callback "rule" },
  sgd = with_settings(SGD, 0),
  adam = with_settings(ADAM, 0),
  adamw = with_settings(ADAM, 0.01),
})

return optimizers
