-- The work that a language model does on one text, a few tokens at a time: scoring a window, or continuing a prompt.
local tokens = require "moonfuse.tasks.language.tokens"

local jobs = {}

local MAX_TOKENS = 64 -- unless --max-tokens is given

---@class mf.Job
---@field rows integer that it needs of the cache
---@field first_row integer set before its first example
---@field is_done? boolean
---@field example fun(self: mf.Job, most_tokens: integer): mf.Example
---@field take fun(self: mf.Job, outputs: mf.Example) the outputs of that example

---@param list integer[]
---@param first integer
---@param last integer
---@return integer[]
local function slice(list, first, last)
  return table.move(list, first, last, 1, {})
end

---An example that asks about nothing. `seen` counts its tokens and those before them in the cache.
---@param ids integer[]
---@param seen integer
---@param first_row integer
---@return mf.Example
function jobs.example(ids, seen, first_row)
  return {
    ids = ids,
    seen = seen,
    first_row = first_row,
    expected = {},
    uniform = {},
    temperature = 1,
    top_k = 0,
    top_p = 1,
  }
end

---@class mf.Totals
---@field tokens integer
---@field surprisal number
---@field right integer

---@class mf.Scoring: mf.Job
---@field ids integer[]
---@field first integer
---@field fed integer
---@field expected integer[]
---@field totals mf.Totals
local Scoring = {}
Scoring.__index = Scoring

---Adds to the totals how well `count` tokens from ids[first] on each predict the next.
---@param ids integer[]
---@param first integer
---@param count integer
---@param totals mf.Totals
---@return mf.Job
function jobs.scoring(ids, first, count, totals)
  return setmetatable({ ids = ids, first = first, rows = count, fed = 0, totals = totals }, Scoring)
end

function Scoring:example(most_tokens)
  local first, count = self.first + self.fed, math.min(most_tokens, self.rows - self.fed)
  self.fed = self.fed + count
  local example = jobs.example(slice(self.ids, first, first + count - 1), self.fed, self.first_row)
  example.expected = slice(self.ids, first + 1, first + count)
  self.expected = example.expected
  return example
end

function Scoring:take(outputs)
  local totals = self.totals
  for at, expected in ipairs(self.expected) do
    totals.tokens, totals.surprisal = totals.tokens + 1, totals.surprisal + outputs.surprisal[at]
    totals.right = totals.right + (outputs.likeliest[at] == expected and 1 or 0)
  end
  self.is_done = self.fed == self.rows
end

---@class mf.Continuing: mf.Job
---@field pieces string[] of its text so far, each valid UTF-8
---@field package unfinished string the bytes after those
---@field package context integer[] the tokens that the next one follows
---@field package fed integer how many of them are in the cache
---@field package left integer tokens to make
---@field package number integer
---@field package state mf.LanguageState
---@field package request mf.GenerationRequest
local Continuing = {}
Continuing.__index = Continuing

---@param prompt mf.LanguageRecord
---@param state mf.LanguageState
---@param request mf.GenerationRequest
---@return mf.Continuing
function jobs.continuing(prompt, state, request)
  local ids, left = assert(prompt.ids), request.max_tokens > 0 and request.max_tokens or MAX_TOKENS
  local job = { state = state, request = request, number = prompt.number, left = left, pieces = {}, unfinished = "" }
  job.context, job.fed, job.rows = slice(ids, 1, #ids), 0, math.min(#ids + left, state.positions)
  return setmetatable(job, Continuing)
end

function Continuing:example(most_tokens)
  local first, request = self.fed + 1, self.request
  self.fed = math.min(self.fed + most_tokens, #self.context)
  local example = jobs.example(slice(self.context, first, self.fed), self.fed, self.first_row)
  example.expected[1] = self.fed == #self.context and 0 or nil
  if example.expected[1] and request.temperature > 0 then
    math.randomseed(request.seed, self.number * 0x100000000 + #self.pieces) -- so that the batch makes no difference
    example.uniform[1], example.temperature, example.top_k = math.random(), request.temperature, request.top_k
    example.top_p = request.top_p > 0 and request.top_p or 1
  end
  return example
end

---A full context is read again from its middle.
---@package
---@param id integer
function Continuing:append(id)
  local context = self.context
  context[#context + 1] = id
  if #context > self.state.positions then
    self.context, self.fed = slice(context, math.ceil(#context / 2) + 1, #context), 0
  end
end

function Continuing:take(outputs)
  local id, is_end = outputs.drawn[1] or outputs.likeliest[1], false
  if not id then
    return
  end
  for _, ending in ipairs(self.state.ends) do
    is_end = is_end or id == ending
  end
  self.left = is_end and 0 or self.left - 1
  self.is_done = self.left == 0
  local bytes = self.unfinished .. (is_end and "" or tokens.bytes_of(self.state, id))
  self.pieces[#self.pieces + 1], self.unfinished = tokens.mend(bytes, self.is_done)
  self:append(id)
end

return jobs
