-- WordPiece, BERT's tokenizer: it normalises text, splits it into words, and spells each in the longest pieces.
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local LONGEST_WORD = 100 -- characters; a longer one is unknown

local IDEOGRAPHS = {
  { 0x4E00, 0x9FFF },
  { 0x3400, 0x4DBF },
  { 0xF900, 0xFAFF },
  { 0x20000, 0x2A6DF },
  { 0x2A700, 0x2B81F },
  { 0x2B920, 0x2CEAF },
  { 0x2F800, 0x2FA1F },
}

---What has been worked out for the characters that were met so far.
---@class mf.WordPieceTables
---@field tokenizer mf.Tokenizer
---@field normalised table<string, string[]> what each character becomes
---@field is_mark table<string, boolean> whether a normalised character is a word by itself

---@param code integer
local function is_ideograph(code)
  for _, range in ipairs(IDEOGRAPHS) do
    if code >= range[1] and code <= range[2] then
      return true
    end
  end
  return false
end

---@param character string
---@param tokenizer mf.Tokenizer
---@return string
local function fold(character, tokenizer)
  character = tokenizer.strip_accents and text.decompose(character) or character
  if not tokenizer.lower_case then
    return character
  end
  return tokenizer.full_lower_case and character == "İ" and "i\u{307}" or text.lower(character)
end

---Every blank becomes a space, and an ideograph gets one on each side.
---@param character string
---@param tables mf.WordPieceTables
---@return string[]
local function normalise_character(character, tables)
  local tokenizer, letters = tables.tokenizer, {}
  for _, code in utf8.codes(fold(character, tokenizer)) do
    local category, letter = text.category(code), utf8.char(code)
    if code == 9 or code == 10 or code == 13 or category:find "^Z" then
      letters[#letters + 1] = " "
    elseif tokenizer.split_chinese and is_ideograph(code) then
      table.move({ " ", letter, " " }, 1, 3, #letters + 1, letters)
    elseif not (category:find "^C[cfo]" or code == 0xFFFD or tokenizer.strip_accents and category == "Mn") then
      letters[#letters + 1] = letter
      tables.is_mark[letter] = category:find(code < 128 and "^[PS]" or "^P") ~= nil
    end
  end
  tables.normalised[character] = letters
  return letters
end

---@param characters string[]
---@param first integer
---@param last integer
---@param tables mf.WordPieceTables
---@return string[] letters
---@return integer[] places of the character that each came from
local function normalise(characters, first, last, tables)
  local letters, places = {}, {}
  for place = first, last do
    for _, letter in ipairs(tables.normalised[characters[place]] or normalise_character(characters[place], tables)) do
      letters[#letters + 1], places[#places + 1] = letter, place
    end
  end
  return letters, places
end

---Calls `visit` on the bounds of each word among some of the letters.
---@param letters string[]
---@param first integer
---@param last integer
---@param is_mark table<string, boolean>
---@param visit fun(first: integer, last: integer)
local function each_word(letters, first, last, is_mark, visit)
  local start = first
  for at = first, last + 1 do
    if at > last or letters[at] == " " or is_mark[letters[at]] then
      if start < at then
        visit(start, at - 1)
      end
      if at <= last and letters[at] ~= " " then
        visit(at, at)
      end
      start = at + 1
    end
  end
end

---The longest pieces that spell a word, from its start.
---@param letters string[]
---@param start integer
---@param stop integer its last letter
---@param tokenizer mf.Tokenizer
---@return { id: integer, first: integer, last: integer }[]? pieces nil if it cannot be spelt
local function spell(letters, start, stop, tokenizer)
  local ids, count = vocabulary.ids(tokenizer.pieces), tokenizer.word_pieces or #tokenizer.pieces
  local pieces, first = {}, start
  while first <= stop do
    local last, id = stop + 1, count
    while id >= count and last > first do
      last = last - 1
      id = ids[(first > start and "##" or "") .. table.concat(letters, "", first, last)] or count
    end
    if id >= count then
      return nil
    end
    pieces[#pieces + 1], first = { id = id, first = first, last = last }, last + 1
  end
  return pieces
end

---@param tokenizer mf.Tokenizer
---@param unknown fun(): integer the id of a word that cannot be spelt
---@return mf.TokenizerStages
return function(tokenizer, unknown)
  local tables, stages = { tokenizer = tokenizer, normalised = {}, is_mark = {} }, {}
  function stages.normalise(characters, first, last)
    local letters, places = normalise(characters, first, last, tables)
    return letters, places, places
  end
  function stages.split(letters, start, stop, visit)
    each_word(letters, start, stop, tables.is_mark, function(first, last)
      local pieces = last - first < (tokenizer.longest_word or LONGEST_WORD) and spell(letters, first, last, tokenizer)
      for _, piece in ipairs(pieces or { { id = unknown(), first = first, last = last } }) do
        visit(piece.id, piece.first, piece.last)
      end
    end)
  end
  return stages
end
