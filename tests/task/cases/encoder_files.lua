-- What is made of a pretrained BERT's files. tests/corpora/encoders.py compares more of it with transformers.
local bert = require "moonfuse.bert"
local harness = require "harness"
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

local same, refuses = harness.same, harness.refuses

local PIECES =
  { "[UNK]", "[CLS]", "[SEP]", "<unk>", "[", "]", "co", "Co", "##vid", "##s", "é", "e", "新", "冠", "i" }
local LINES = table.concat(PIECES, "\n") .. "\n"

local function changed(fields, changes)
  for key, value in pairs(changes or {}) do
    fields[key] = value
  end
  return fields
end

local function tokenizer_json(changes)
  local vocab = {}
  for place, piece in ipairs(PIECES) do
    vocab[piece] = place - 1
  end
  return changed({
    model = { type = "WordPiece", unk_token = "[UNK]", vocab = vocab },
    normalizer = { type = "BertNormalizer", lowercase = true },
    pre_tokenizer = { type = "BertPreTokenizer" },
    post_processor = { type = "BertProcessing", cls = { "[CLS]", 1 }, sep = { "[SEP]", 2 } },
  }, changes)
end

-- Each key is a file's name without its extension.
local function open(files, settings)
  files.config = changed({ model_type = "bert", vocab_size = #PIECES + (files.spare or 0) }, files.config)
  files.vocab = files.vocab == nil and LINES or files.vocab
  return bert.pretrained(nil, settings).open("m", function(name)
    local content = files[name:match "^[^.]*"]
    return content and { name = name, text = type(content) == "table" and text.to_json(content) or content } or nil
  end)
end

local function spelt(files, sentence, settings)
  local tokenizer, pieces = open(files, settings).tokenizer, {}
  for at, id in ipairs((wordpiece.tokenize(tokenizer, sentence))) do
    pieces[at] = tokenizer.pieces[id + 1]
  end
  return table.concat(pieces, " ")
end

local function with_added(token)
  token.id = #PIECES
  return { spare = 1, tokenizer = tokenizer_json { added_tokens = { token } } }
end

-- Ġ is a space, and Ã© is é.
local function byte_level(changes, model_type)
  local vocab, count = {}, 0
  for piece in ("<s> </s> a b e s ' 1 Ġ Ã © aa ab aab Ġab Ã© 's"):gmatch "%S+" do
    vocab[piece], count = count, count + 1
  end
  local whole = {
    model = { type = "BPE", vocab = vocab, merges = { "a b", { "a", "a" }, "a ab", "Ġ ab", "Ã ©", "' s" } },
    pre_tokenizer = { type = "ByteLevel" },
    post_processor = { type = "RobertaProcessing", cls = { "<s>", 0 }, sep = { "</s>", 1 } },
  }
  return { config = { model_type = model_type or "roberta", vocab_size = count }, tokenizer = changed(whole, changes) }
end

local cases = {}

function cases.bytes_merge_by_rank_within_words()
  same(spelt(byte_level(), "aab aaa  ab's1"), "aab Ġ aa a Ġ Ġab 's 1")
  same(spelt(byte_level(), "ab</s>ab"), "ab </s> ab")
  same(spelt(changed(byte_level(), { tokenizer_config = { add_prefix_space = true } }), "ab"), "Ġab")
  same(#wordpiece.tokenize(open(byte_level()).tokenizer, ("a"):rep(20001)), 10001)
end

function cases.bpe_gives_offsets_into_the_text_as_it_was_written()
  local tokenizer = open(byte_level({ normalizer = { type = "NFC" } }, "modernbert")).tokenizer
  same({ wordpiece.tokenize(tokenizer, "e\u{301} abé") }, { { 15, 14, 15 }, { 0, 3, 5 }, { 2, 5, 6 } })
  same({ wordpiece.id(tokenizer, "[CLS]"), wordpiece.id(tokenizer, "[SEP]") }, { 0, 1 })
end

function cases.robertas_first_positions_are_not_for_text()
  local options = open(byte_level()).options
  same({ options.model_type, options.first_position, options.positions }, { "roberta", 2, 510 })
end

function cases.the_pieces_come_from_tokenizer_json_before_vocab_txt()
  same(open({ tokenizer = tokenizer_json(), vocab = false }).tokenizer.pieces, PIECES)
  same(open({ tokenizer = tokenizer_json(), vocab = "stale\n" }).tokenizer.pieces, PIECES)
  refuses("no tokenizer.json or vocab.txt", open, { vocab = false })
  refuses(
    "an id of its own",
    open,
    { tokenizer = tokenizer_json { model = { type = "WordPiece", vocab = { a = 0, b = 0 } } } }
  )
end

function cases.the_rule_for_text_comes_from_the_file_that_the_class_reads()
  local function read_with(config)
    return spelt({ tokenizer = tokenizer_json(), tokenizer_config = config }, "Covid é 新冠")
  end
  same(read_with(nil), "co ##vid e 新 冠")
  same(read_with { do_lower_case = false }, "Co ##vid é 新 冠")
  same(read_with { do_lower_case = false, strip_accents = true }, "Co ##vid e 新 冠")
  same(read_with { do_lower_case = true, strip_accents = false, tokenize_chinese_chars = false }, "co ##vid é [UNK]")
  same(read_with { do_lower_case = false, tokenizer_class = "PreTrainedTokenizerFast" }, "co ##vid e 新 冠")
  same(spelt({}, "Covid"), "Co ##vid")
end

function cases.capitals_are_kept_even_if_the_vocabulary_has_none()
  local files = { vocab = LINES:gsub("Co", "x"), tokenizer_config = { do_lower_case = false } }
  same(spelt(files, "Co co"), "[UNK] co")
  same(spelt(files, "Co co", { lower_case = true }), "co co")
end

function cases.a_length_past_64_bits_is_read()
  local config = '{"model_max_length": 1000000000000000019884624838656, "do_lower_case": true}'
  same(spelt({ tokenizer_config = config }, "Co"), "co")
end

function cases.added_tokens_obey_their_flags()
  same(spelt(with_added { content = "Covid" }, "COVIDs ecovid"), "Covid [UNK] e Covid")
  same(spelt(with_added { content = "covid", normalized = false }, "covid Covid"), "covid co ##vid")
  same(spelt(with_added { content = "covid", special = true }, "covid Covid"), "covid co ##vid")
  same(spelt(with_added { content = "covid", single_word = true }, "covids [covid]"), "co ##vid ##s [ covid ]")
  local tokenizer = open(with_added { content = "新冠", lstrip = true, rstrip = true }).tokenizer
  same({ wordpiece.tokenize(tokenizer, "é 新冠 新") }, { { 11, 15, 12 }, { 0, 2, 5 }, { 1, 4, 6 } })
end

function cases.added_tokens_come_from_each_file_that_has_held_them()
  same(spelt({ spare = 1, added_tokens = { covid = 15 } }, "covid"), "covid")
  same(spelt({ spare = 1, special_tokens_map = { additional_special_tokens = { "[E]" } } }, "[E] [e]"), "[E] [ e ]")
  local files = with_added { content = "covid" }
  files.tokenizer_config = { added_tokens_decoder = { ["15"] = { content = "cos" } } }
  same(spelt(files, "covid cos"), "co ##vid cos")
  refuses("resize_token_embeddings", open, { added_tokens = { covid = 15 } })
  refuses('"covid" has the id 16, and the next free one is 15', open, { spare = 2, added_tokens = { covid = 16 } })
end

function cases.special_tokens_are_read_in_text_and_may_be_spelt_otherwise()
  same(spelt({}, "co[SEP]e [MASK]"), "co [SEP] e [ [UNK] ]")
  same(spelt({ tokenizer_config = { split_special_tokens = true } }, "[SEP]"), "[ [UNK] ]")
  same(spelt({ tokenizer_config = { unk_token = { content = "<unk>" } } }, "x"), "<unk>")
end

function cases.a_tokenizer_that_an_earlier_release_stored_reads_as_it_did()
  local stored = { pieces = PIECES, lower_case = true, strip_accents = false, split_chinese = true }
  same((wordpiece.tokenize(stored, "İ [SEP]")), { 14, 4, 0, 5 })
  same(spelt({ tokenizer_config = { do_lower_case = true, strip_accents = false } }, "İ"), "[UNK]")
end

function cases.what_is_not_implemented_is_refused_by_name()
  for part, files in pairs {
    ['tokenizer_class is "BertJapaneseTokenizer"'] = {
      tokenizer_config = { tokenizer_class = "BertJapaneseTokenizer" },
    },
    ['tokenizer_class is "XLMRobertaTokenizer"'] = { config = { tokenizer_class = "XLMRobertaTokenizer" } },
    ['model: its type is "BPE"'] = { tokenizer = tokenizer_json { model = { type = "BPE" } } },
    ['normalizer: its type is "NFKC"'] = { tokenizer = tokenizer_json { normalizer = { type = "NFKC" } } },
    ['pre_tokenizer: its type is "none"'] = { tokenizer = tokenizer_json { pre_tokenizer = {} } },
    ["do_basic_tokenize is false"] = { tokenizer_config = { do_basic_tokenize = false } },
    ['do_lower_case must be true or false, not "false"'] = { tokenizer_config = { do_lower_case = "false" } },
    ["needs a tokenizer.json"] = { tokenizer_config = { tokenizer_class = "TokenizersBackend" } },
    ['this is a "xlm-roberta" model'] = { config = { model_type = "xlm-roberta" } },
    ['activation is "relu"'] = { config = { model_type = "distilbert", activation = "relu" } },
    ["mlp_bias is true"] = { config = { model_type = "modernbert", mlp_bias = true } },
    ["its layer_types"] = { config = { model_type = "modernbert", layer_types = { "sliding_attention" } } },
    ["its pad_token_id"] = { config = { model_type = "roberta", pad_token_id = 511 } },
    ['normalizer: its type is "Lowercase"'] = byte_level { normalizer = { type = "Lowercase" } },
    ['pre_tokenizer: its type is "Metaspace"'] = byte_level { pre_tokenizer = { type = "Metaspace" } },
    ["use_regex is false"] = byte_level { pre_tokenizer = { type = "ByteLevel", use_regex = false } },
    ["byte_fallback is true"] = byte_level { model = { merges = {}, byte_fallback = true } },
    ['"a c" does not join'] = byte_level { model = { vocab = { a = 0 }, merges = { "a c" } } },
    ['hidden_act is "gelu_new"'] = { config = { hidden_act = "gelu_new" } },
    ['position_embedding_type is "relative_key"'] = { config = { position_embedding_type = "relative_key" } },
    ["is_decoder is true"] = { config = { is_decoder = true } },
    ["its pruned_heads is"] = { config = { pruned_heads = { ["0"] = { 1 } } } },
    ["its quantization_config is"] = { config = { quantization_config = { load_in_8bit = true } } },
    ["its auto_map is"] = { config = { auto_map = { AutoModel = "own.Model" } } },
    ["layer_norm_eps must be a number"] = { config = { layer_norm_eps = "1e-5" } },
    ["does not divide"] = { config = { num_attention_heads = 7 } },
  } do
    refuses(part, open, files)
  end
end

function cases.the_encoder_is_found_under_any_one_prefix()
  local rename, words = bert.pretrained().rename, "embeddings.word_embeddings.weight"
  for _, prefix in ipairs { "", "bert.", "encoder.", "0.auto_model.", "module.bert." } do
    local name = rename(prefix .. "encoder.layer.0.output.LayerNorm.gamma", { model = "m", prefix .. words })
    same(name, "bert.encoder.layer.0.output.LayerNorm.weight")
  end
  same(rename("pooler.dense.bias", { model = "m", "bert." .. words }), nil)
  refuses("several encoders", rename, "a." .. words, { model = "m", "a." .. words, "b." .. words })
end

return harness.run(cases)
