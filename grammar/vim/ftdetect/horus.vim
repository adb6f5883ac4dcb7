autocmd BufNewFile,BufRead *.horus setlocal filetype=horus
