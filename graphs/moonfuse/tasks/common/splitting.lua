-- Keeps development data apart from training data, text by text.

local text = require "moonfuse.text"

local splitting = {}

local HELD_OUT_SHARE = 10 -- one in this many, as is customary

---Equal for texts that differ only in letter case and spacing.
---@param record { text: string, words: string[]? }
---@return string
function splitting.text_key(record)
  return table.concat(record.words or (text.tokenize(record.text)))
end

---Holds out the records of a tenth of the keys. Both parts keep their order.
---@generic Record
---@param records Record[]
---@param key_of fun(record: Record): any
---@param seed integer
---@return Record[] train
---@return Record[] dev
function splitting.hold_out(records, key_of, seed)
  local own_keys, keys, is_held = {}, {}, {}
  for at, record in ipairs(records) do
    local key = key_of(record)
    keys[#keys + 1] = is_held[key] == nil and key or nil
    own_keys[at], is_held[key] = key, false
  end
  if #keys < 2 then
    text.fail(records[1]["where"], "too few different texts to hold some out; add more, or give --dev")
  end
  math.randomseed(seed)
  for at = 1, math.max(1, math.floor(#keys / HELD_OUT_SHARE)) do
    local other = math.random(at, #keys)
    keys[at], keys[other] = keys[other], keys[at]
    is_held[keys[at]] = true
  end
  local train, dev = {}, {}
  for at, record in ipairs(records) do
    table.insert(is_held[own_keys[at]] and dev or train, record)
  end
  return train, dev
end

---@generic Record
---@param train Record[]
---@param dev Record[]
---@param key_of fun(record: Record): string
function splitting.note_overlap(train, dev, key_of)
  local trained, shared, first = {}, 0, nil
  for _, record in ipairs(train) do
    trained[key_of(record)] = true
  end
  for _, record in ipairs(dev) do
    if trained[key_of(record)] then
      shared, first = shared + 1, first or record
    end
  end
  if first then
    local kind = "%d of the %d development examples have a text that is also trained on, which flatters the score"
    text.note(first.where, kind:format(shared, #dev))
  end
end

---A task's `split_corpus`, for records that each have one text.
---@generic Record
---@param records Record[]
---@param dev? Record[]
---@param seed integer
---@return Record[] train
---@return Record[] dev
function splitting.by_text(records, dev, seed)
  if not dev then
    return splitting.hold_out(records, splitting.text_key, seed)
  end
  splitting.note_overlap(records, dev, splitting.text_key)
  return records, dev
end

return splitting
