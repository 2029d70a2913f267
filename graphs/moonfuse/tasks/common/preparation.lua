-- What a task of relations learns from its training records: its labels and its words.

local encoding = require "moonfuse.tasks.common.encoding"
local label_files = require "moonfuse.tasks.label_files"
local labels = require "moonfuse.tasks.labels"
local strings = require "moonfuse.tasks.common.strings"
local text = require "moonfuse.text"
local vocabulary = require "moonfuse.tasks.vocabulary"

local preparation = {}

local TOKENIZER = "lower-cased runs of letters and digits, single marks and single CJK characters"

---@class mf.RelationState
---@field tokenizer string
---@field words string[]
---@field labels mf.Labels
---@field numbering? string[] names for numbered labels
---@field properties? table<string, string> names to show for the labels that are Wikidata's ids
---@field directed boolean whether labels carry the direction, as Name(e1,e2) does
---@field both_orders boolean whether training saw each pair both ways round
---@field tuned? { threshold: number }

---@param records mf.Passage[]
---@return string[] names commonest first
---@return boolean asks_all whether some record asks about all its pairs, and so has negative ones
---@return boolean has_whole_texts whether some record is more than one row
local function survey(records)
  local names, asks_all, has_whole_texts = {}, false, false
  for _, record in ipairs(records) do
    asks_all = asks_all or not (record.marked or record.pairs)
    has_whole_texts = has_whole_texts or not record.marked
    for _, fact in ipairs(record.facts) do
      names[#names + 1] = fact.relation
    end
  end
  return (vocabulary.count { names }), asks_all, has_whole_texts
end

---Labels are ordered by frequency, but only rows list their negative pairs. So the negative label goes last, and the
---same annotations give the same order in any form.
---@param set mf.Labels
---@param fixed integer how many names keep their places
local function put_negative_last(set, fixed)
  for place = fixed + 1, #set.names - 1 do
    if set.names[place] == set.negative then
      set.names[place], set.names[place + 1] = set.names[place + 1], set.negative
    end
  end
end

---One label without its direction would change the metric, and how every pair is asked.
---@param set mf.Labels
---@param records mf.Passage[]
local function check_directions(set, records)
  local directed = nil
  for _, name in ipairs(set.names) do
    directed = directed or labels.reversed(name) and name
  end
  for _, record in ipairs(directed and records or {}) do
    for _, fact in ipairs(record.facts) do
      if labels.canonical(set, fact.relation) ~= set.negative and not labels.reversed(fact.relation:lower()) then
        local cause =
          "the label %s has no direction, and others have, such as %s; add it, or name the label in --negative"
        text.fail(record.where, cause:format(strings.quote(fact.relation), strings.quote(directed)))
      end
    end
  end
end

---Warns of a label that may mean "no relation". Were it taken for a relation, a model that always gave it would score
---well.
---@param name string the commonest label
---@param records mf.Passage[]
local function note_likely_negative(name, records)
  local own, all = 0, 0
  for _, record in ipairs(records) do
    for _, fact in ipairs(record.facts) do
      own, all = own + (fact.relation == name and 1 or 0), all + 1
    end
  end
  if own > 0.6 * all then
    local kind = "most examples have one label, and it counts as a relation; if it means none, give it to --negative"
    text.note(records[1].where, kind, strings.quote(name))
  end
end

---Chooses the labels.
---@param records mf.Passage[]
---@param given mf.Settings
---@param needs_negative? boolean whether the model has a negative label even if the data has none
---@return mf.Preparation
function preparation.labels(records, given, needs_negative)
  local settings, properties = label_files.without_properties(given)
  local earlier = settings.state or { labels = {} }
  local numbering = settings.labels and label_files.read(settings.labels) or earlier.numbering
  if not (records[1] or numbering) then
    text.fail("--labels", "the model needs the names of its labels, in the order of its outputs")
  end
  local negative = settings.negative or earlier.labels.named_negative and earlier.labels.negative or nil
  local fixed, found, asks_all, has_whole_texts = earlier.labels.names or numbering or {}, survey(records)
  local set = labels.build(fixed, found, negative, asks_all or needs_negative == true and records[1] ~= nil)
  if #set.names < 2 then
    local cause = "the training examples have only the label %s, and a classifier needs two or more"
    text.fail(records[1] and records[1].where or "--labels", cause:format(strings.quote(set.names[1] or "")))
  end
  put_negative_last(set, has_whole_texts and #fixed or #set.names)
  check_directions(set, records)
  if not set.negative then
    note_likely_negative(found[1], records)
  end
  local directed = labels.are_directed(set)
  local state =
    { labels = set, numbering = numbering, properties = properties or earlier.properties, directed = directed }
  state.both_orders = not directed and set.negative ~= nil and (has_whole_texts or not records[1])
  local about_negative = set.negative and "of which " .. set.negative .. " is the negative one"
  return {
    state = state,
    options = { relations = #set.names },
    summary = ("%d labels, %s"):format(#set.names, about_negative or "none negative (see --negative)"),
  }
end

---Adds the vocabulary.
---@param prepared mf.Preparation
---@param texts { words: string[] }[] to count the words of; none in `import`
---@param parameter string the table that pretrained vectors fill
---@param settings mf.Settings
---@param load_vectors? mf.LoadVectors
---@return mf.Preparation prepared
function preparation.add_words(prepared, texts, parameter, settings, load_vectors)
  local words, width = vocabulary.build(texts, settings.state and settings.state.words, load_vectors)
  words = texts[1] and words or vocabulary.read(settings.vocab)
  prepared.state.tokenizer, prepared.state.words = TOKENIZER, words
  prepared.options.vocab, prepared.options.word = #words, width
  prepared.vectors = { parameter = parameter, words = words }
  prepared.summary = ("%d words; %s"):format(#words, prepared.summary)
  return prepared
end

---Adds a pretrained encoder's tokenizer and options, in place of a vocabulary.
---@param prepared mf.Preparation
---@param settings mf.Settings
---@return mf.Preparation prepared
function preparation.add_encoder(prepared, settings)
  local found = encoding.of(settings)
  prepared.state.tokenizer, prepared.state.encoding = found.tokenizer.merges and "BPE" or "WordPiece", found
  return encoding.add_options(prepared, settings)
end

return preparation
