# What lets CMake and environment modules find an installed Tutti.
cmakedir = $(libdir)/cmake/Tutti
cmake_DATA = packaging/TuttiConfig.cmake packaging/TuttiConfigVersion.cmake
moduledir = $(datadir)/modulefiles/tutti
module_DATA = packaging/$(VERSION)

fill_in = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_folders)
packaging/TuttiConfig.cmake: packaging/TuttiConfig.cmake.in Makefile
	$(fill_in) $(srcdir)/$@.in >$@
packaging/TuttiConfigVersion.cmake: packaging/TuttiConfigVersion.cmake.in Makefile
	$(fill_in) $(srcdir)/$@.in >$@
packaging/$(VERSION): packaging/modulefile.in Makefile
	$(fill_in) $(srcdir)/packaging/modulefile.in >$@

EXTRA_DIST += packaging/TuttiConfig.cmake.in packaging/TuttiConfigVersion.cmake.in \
	packaging/modulefile.in packaging/spack
CLEANFILES += $(cmake_DATA) $(module_DATA)
