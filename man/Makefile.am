# Man pages come from the headers' comments and from the manual. The headers decide which there are,
# so they are installed by a loop rather than by a list. The tarball holds them, so Perl is needed
# only where Automake needs it too.
EXTRA_DIST += man/generate man/pages

man/pages: man/generate configure.ac $(include_HEADERS) docs/interposer.md docs/settings.md \
		docs/tools.md
	$(AM_V_GEN)rm -rf $@ $@.new && $(srcdir)/man/generate $@.new $(VERSION) $(srcdir)/docs \
		$(addprefix $(srcdir)/,$(include_HEADERS)) && mv $@.new $@ && touch $@

all-local: man/pages

install-data-local: man/pages
	for section in man1 man3 man7; do \
		$(MKDIR_P) '$(DESTDIR)$(mandir)'/$$section && \
		$(INSTALL_DATA) $</$$section/* '$(DESTDIR)$(mandir)'/$$section || exit; \
	done

uninstall-local: man/pages
	for page in $</man?/*; do rm -f '$(DESTDIR)$(mandir)'/"$${page#$</}"; done

maintainer-clean-local:
	rm -rf man/pages
