-- Byte-level BPE, the tokenizer of GPT-2, RoBERTa and ModernBERT: a pattern splits text into words, and each word's
-- bytes are merged pair by pair.
local byte_symbols = require "moonfuse.tokenizers.byte_symbols"
local heap = require "moonfuse.heap"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local WORD = [['s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+]]
-- The same, where each digit has been split off first, and so ends the text before it.
local WORD_OR_DIGIT = [['s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+]]
local PLACES = 0x100000000 -- more than any word has bytes, so that one integer holds a merge's rank and its place
local SYMBOLS = byte_symbols.of_byte

---Applies the merge of lowest rank, leftmost first, until none is left. A heap keeps a huge word from taking long.
---@param word string
---@param ranks table<string, integer>
---@return (string|false)[] symbols each at its first byte
---@return integer[] following the place of the symbol after each
local function merge(word, ranks)
  local symbols, preceding, following, waiting = {}, {}, {}, {}
  for at = 1, #word do
    symbols[at], preceding[at], following[at] = SYMBOLS[word:byte(at)], at - 1, at + 1
  end
  local function key_at(at)
    local rank = symbols[at] and symbols[following[at]] and ranks[symbols[at] .. " " .. symbols[following[at]]]
    return rank and rank * PLACES + at
  end
  local function offer(at)
    local key = key_at(at)
    return key and heap.push(waiting, key)
  end
  for at = 1, #word - 1 do
    offer(at)
  end
  while waiting[1] do
    local key = heap.pop(waiting)
    local at = key % PLACES
    if key_at(at) == key then -- or an earlier merge has taken one of the two
      local right = following[at]
      symbols[at], symbols[right] = symbols[at] .. symbols[right], false
      following[at], preceding[following[right]] = following[right], at
      offer(preceding[at])
      offer(at)
    end
  end
  return symbols, following
end

---Whether NFC may join a character to the one before it: marks, and the vowels and finals of Hangul.
---@param character? string
---@return boolean
local function may_combine(character)
  local code = character and #character > 1 and utf8.codepoint(character)
  return code and (code >= 0x1160 and code <= 0x11FF or text.category(code):find "^M" ~= nil) or false
end

---@param characters string[]
---@param first integer
---@param last integer
---@param tokenizer mf.Tokenizer
---@return string[] letters
---@return integer[] firsts
---@return integer[] lasts
local function normalise(characters, first, last, tokenizer)
  local letters, firsts, lasts = {}, {}, {}
  while first <= last do
    local stop = first
    while tokenizer.composes and stop < last and may_combine(characters[stop + 1]) do
      stop = stop + 1
    end
    local cluster = table.concat(characters, "", first, stop)
    cluster = tokenizer.composes and #cluster > 1 and text.compose(cluster) or cluster
    for letter in (tokenizer.lower_case and text.lower(cluster) or cluster):gmatch(utf8.charpattern) do
      local at = #letters + 1
      letters[at], firsts[at], lasts[at] = letter, first, stop
    end
    first = stop + 1
  end
  return letters, firsts, lasts
end

---@param letters string[]
---@param first integer
---@param last integer
---@param has_prefix? boolean whether it must start with a space
---@return string
---@return integer[] owners the letter of each byte
local function join(letters, first, last, has_prefix)
  local prefix = has_prefix and first <= last and letters[first] ~= " " and " " or ""
  local owners = { prefix ~= "" and first or nil }
  for at = first, last do
    for _ = 1, #letters[at] do
      owners[#owners + 1] = at
    end
  end
  return prefix .. table.concat(letters, "", first, last), owners
end

---@param tokenizer mf.Tokenizer
---@return mf.TokenizerStages
return function(tokenizer)
  local ids, ranks, stages = vocabulary.ids(tokenizer.pieces), vocabulary.ids(tokenizer.merges), {}
  function stages.normalise(characters, first, last)
    return normalise(characters, first, last, tokenizer)
  end
  function stages.split(letters, first, last, visit)
    local content, owners = join(letters, first, last, tokenizer.prefix_space)
    local starts, ends = text.matches(content, tokenizer.splits_digits and WORD_OR_DIGIT or WORD)
    for word, start in ipairs(starts) do
      local symbols, following = merge(content:sub(start, ends[word]), ranks)
      for at, symbol in ipairs(symbols) do
        local from, to = start + at - 1, start + following[at] - 2
        if ids[symbol] then -- a vocabulary may lack a byte, which is then passed over
          visit(ids[symbol], owners[from < to and content:byte(from) == 32 and from + 1 or from], owners[to])
        end
      end
    end
  end
  return stages
end
