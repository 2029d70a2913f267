-- Low-rank adaptation (Hu et al., 2021), with the meanings and the parameter names of Hugging Face's PEFT.
local check = require "moonfuse.check"
local dropout = require "moonfuse.dropout"
local host = require "moonfuse.host"
local is = require "moonfuse.kinds"
local layer = require "moonfuse.layer"
local leaves = require "moonfuse.leaves"
local signature = require "moonfuse.signature"

---@class mf.LoraSettings
---@field targets? string|string[] shell patterns of the linear layers' names; all of them unless given
---@field rank? integer 8 unless given
---@field alpha? number 8 unless given; the update is scaled by alpha / rank
---@field dropout? number of an adapter's input
---@field name? fun(target: string, part: "A"|"B"): string of the two layers that adapt a target

---@class mf.Adaptation
---@field settings mf.LoraSettings
---@field targets string[]
---@field matched table<string, true> the targets that some layer has matched
---@field adapters table<mf.LayerPlan, { a: mf.Layer, b: mf.Layer }|false>
---@field trained table<mf.Tensor, true> the adapters' own parameters

local function usual_name(target, part)
  return target .. ".lora_" .. part
end

---@param adaptation mf.Adaptation
local function is_target(adaptation, plan)
  local found = false
  for _, pattern in ipairs(adaptation.targets) do
    if plan.what == "linear" and host.matches(pattern, plan.name) then
      adaptation.matched[pattern], found = true, true
    end
  end
  return found
end

---B starts as zeros, so the adapted layer starts as the layer itself.
---@param adaptation mf.Adaptation
local function new_adapter(adaptation, name, weight)
  local linear, settings = require("moonfuse.nn").linear, adaptation.settings -- nn loads this module
  local a = linear(settings.name(name, "A"), settings.rank, { bias = false, inputs = weight:size(1) })
  local b = linear(settings.name(name, "B"), weight:size(0), { bias = false, inputs = settings.rank, init = 0 })
  adaptation.trained[a.weight], adaptation.trained[b.weight] = true, true
  return { a = a, b = b }
end

---@param adaptation mf.Adaptation
---@return mf.LayerHook
local function hook_of(adaptation)
  local settings, adapters = adaptation.settings, adaptation.adapters
  return function(plan, weights, output, x)
    for _, weight in pairs(weights) do
      if leaves.is_frozen(weight) == false then
        weight:freeze()
      end
    end
    if adapters[plan] == nil then
      adapters[plan] = is_target(adaptation, plan) and new_adapter(adaptation, plan.name, weights.weight)
    end
    local adapter = adapters[plan]
    if not adapter then
      return output
    end
    return output + adapter.b(adapter.a(dropout.apply(x, settings.dropout))) * (settings.alpha / settings.rank)
  end
end

---@param adaptation mf.Adaptation
local function call_adapted(adaptation, block, ...)
  local earlier = {}
  for _, parameter in ipairs(leaves.parameters()) do
    earlier[parameter] = true
  end
  local results = table.pack(layer.with_hook(hook_of(adaptation), block, ...))
  for _, parameter in ipairs(leaves.parameters()) do
    if not earlier[parameter] and not adaptation.trained[parameter] then
      parameter:freeze()
    end
  end
  return table.unpack(results, 1, results.n)
end

---A block of layers, with a low-rank update added to some of its linear ones. Only those updates train.
---@generic F
---@param block F a function that calls layers, or one layer
---@param settings? mf.LoraSettings
---@return F
local function lora(block, settings)
  ---@cast settings -?
  local targets = type(settings.targets) == "string" and { settings.targets } or settings.targets --[[@as string[] ]]
  local adaptation = { settings = settings, targets = targets, matched = {}, adapters = {}, trained = {} }
  layer.at_finish(function()
    for _, pattern in ipairs(targets) do
      if not adaptation.matched[pattern] then
        check.fail("lora: the target %s matches no linear layer that the block has called", check.show(pattern))
      end
    end
  end)
  return function(...)
    return call_adapted(adaptation, block, ...)
  end
end

local BLOCK = is.such_that("a function or a layer", function(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(value) == "function" or type(metatable) == "table" and metatable.__call
end, { has_fields = true })

return signature.define("lora", {
  BLOCK "block",
  settings = {
    is.one_or_more(is.string, "a pattern or a list of patterns")("targets|target_modules", "*"),
    is.positive("rank|r", 8),
    is.amount("alpha|lora_alpha", 8),
    is.fraction("dropout|lora_dropout", 0),
    is.callback("name", usual_name),
  },
}, lora)
