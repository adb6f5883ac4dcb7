" A keyword is one only where it can stand, so most are matched by what is around them.
if exists("b:current_syntax")
  finish
endif

let s:opening = 'from|def|param|metric|evidence|rule|test|advice|answers|applies|area|basis|because|bound|caveat|confidence|cost|definition|detects|expect|given|how|kernel|lacking|let|missing|needs|reference|remedy|risk|rollback|say|set|sglang|supersedes|title|value|vllm|warn|watch|when|window'
let s:inner = 'as|baseline|bound|cleared|confidence|file|finding|hides|import|needs|no|patch|ranks|remedy|repeat|replace|says|search|set|that|to|unset|with|within'
let s:as_a_keyword = '>(\s*$|\s+([-+*/<>= ]|(and|or|in|is|for|else|by)>)@!)@='
execute 'syntax match horusKeyword /\v(^\s*|\{\s*)@40<=<(' . s:opening . ')' . s:as_a_keyword . '/'
execute 'syntax match horusKeyword /\v([-+*/<>=] |<in |\.)@3<!<(' . s:inner . ')' . s:as_a_keyword . '/'

syntax keyword horusOperator and or not in is if else for by
syntax keyword horusConstant None true false True False high medium low
syntax match horusFunction /\v<\h\w*\(@=/
syntax match horusType /\v<\u\l\w*/
syntax match horusNumber /\v(<\d[0-9_]*(\.\d+)?|\w@1<!\.\d+)([eE][-+]?\d+)?(\%|[A-Za-zµμ]*)/
syntax match horusComment /#.*/ contains=@Spell

syntax region horusString start=/\z(["']\)/ end=/\z1\|$/ contains=horusEscape,horusPlaceholder
syntax region horusPlaceholder matchgroup=horusBrace start=/{\ze[^{}]*}/ end=/}\|$/ contained
      \ contains=horusOperator,horusConstant,horusFunction,horusNumber,horusString
syntax match horusEscape /\\.\|{{\|}}/ contained
syntax region horusCode start=/```/ end=/```/
syntax sync fromstart

highlight default link horusKeyword Statement
highlight default link horusOperator Keyword
highlight default link horusConstant Constant
highlight default link horusFunction Function
highlight default link horusType Type
highlight default link horusNumber Number
highlight default link horusComment Comment
highlight default link horusString String
highlight default link horusCode String
highlight default link horusEscape SpecialChar
highlight default link horusBrace Special

let b:current_syntax = "horus"
