-- The words that a model knows, and their ids.

local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"

local vocabulary = {}

-- The unknown word has id 0. The tokenizer splits angle brackets off, so no real word is spelt like it.
local UNKNOWN = "<unk>"
local OTHERS_UNKNOWN =
  { ["<unk>"] = true, ["[unk]"] = true, ["<unknown>"] = true, ["_unk_"] = true, ["@@unknown@@"] = true }

---@type table<string[], table<string, integer>>
local numberings = setmetatable({}, { __mode = "k" })

---Each name's place in a list, from 0. The list must not change afterwards.
---@param names any[]
---@return table<any, integer>
function vocabulary.ids(names)
  if not numberings[names] then
    numberings[names] = {}
    for place, name in ipairs(names) do
      numberings[names][name] = place - 1
    end
  end
  return numberings[names]
end

---@param lists table[] lists of words, or tables that have one
---@param field? string where those have it
---@return string[] seen commonest first
---@return table<string, integer> counts
function vocabulary.count(lists, field)
  local seen, counts = {}, {}
  for _, list in ipairs(lists) do
    for _, word in ipairs(field and list[field] or list) do
      if not counts[word] then
        seen[#seen + 1] = word
      end
      counts[word] = (counts[word] or 0) + 1
    end
  end
  table.sort(seen, function(a, b)
    return counts[a] > counts[b] or (counts[a] == counts[b] and a < b)
  end)
  return seen, counts
end

---Keeps the words that occur twice or have a pretrained vector. The rest stand in for unseen words, so that
---the unknown word's vector is trained too.
---@param records { words: string[] }[]
---@param earlier? string[] a vocabulary to extend
---@param load_vectors? mf.LoadVectors
---@return string[] words
---@return integer? width of the pretrained vectors
function vocabulary.build(records, earlier, load_vectors)
  local seen, counts = vocabulary.count(records, "words")
  local words, known = {}, {}
  local function add(list, least_count)
    for _, word in ipairs(list) do
      if not known[word] and (counts[word] or 0) >= least_count then
        words[#words + 1], known[word] = word, true
      end
    end
  end
  add(earlier or { UNKNOWN }, 0)
  add(seen, 2)
  if not load_vectors then
    return words
  end
  local pretrained, width = load_vectors(seen)
  add(pretrained, 0)
  return words, width
end

---@param file mf.TextFile
---@return string[]
local function listed_words(file)
  local json, words = text.from_json(file.text), {}
  if type(json) ~= "table" then
    for line in file.text:gsub("%s+$", ""):gmatch "[^\n]*" do
      words[#words + 1] = strings.trim(line)
    end
    return words
  end
  local count = 0
  for key, value in pairs(json) do
    local word, place =
      math.type(key) and value or key, math.type(key) and key or math.type(value) == "integer" and value + 1
    if type(word) ~= "string" or not place then
      return text.fail(file.name, "expected a JSON list of words, or a map from each word to its id")
    end
    words[place], count = word, count + 1
  end
  for place = 1, count do
    if not words[place] then
      text.fail(file.name, ("no word has the id %d; ids must run from 0 without gaps or repeats"):format(place - 1))
    end
  end
  return words
end

---The words of a model that was trained elsewhere, by id: one a line, or a JSON list or map.
---@param file? mf.TextFile
---@return string[]
function vocabulary.read(file)
  if not file then
    return text.fail("--vocab", "this model reads words, so it needs the list of them")
  end
  local words, unknown = listed_words(file), nil
  for place, word in ipairs(words) do
    if not unknown and (OTHERS_UNKNOWN[word:lower()] or word == "UNK") then
      words[place], unknown = UNKNOWN, place
    elseif word:find "%s" or word == "" then
      text.note(
        file.name .. ":" .. place,
        "an entry is empty or has a space, so no text will match it",
        strings.quote(word)
      )
    elseif word:find "%u" and not word:find "^[<%[]" then
      text.note(file.name .. ":" .. place, "a word has capitals, and text is lower-cased", strings.quote(word))
    end
  end
  if not unknown then
    text.note(file.name, "no word is <unk>, [UNK] or UNK, so unknown words get the id 0")
  end
  return words
end

---@param known string[] a vocabulary
---@param words string[]
---@return integer[]
function vocabulary.encode(known, words)
  local ids, encoded = vocabulary.ids(known), {}
  for i, word in ipairs(words) do
    encoded[i] = ids[word] or ids[UNKNOWN] or 0
  end
  return encoded
end

return vocabulary
