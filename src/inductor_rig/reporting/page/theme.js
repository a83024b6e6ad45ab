// The choice between light and dark, which a run's page and the dashboard share.
"use strict";
function useTheme(change) {
  const page = document.documentElement.dataset;
  Object.assign(page, change);
  try {
    if (page.theme) localStorage.setItem("inductor-rig theme", page.theme);
    else page.theme = localStorage.getItem("inductor-rig theme") ?? "";
  } catch {
    // A sandboxed page, such as a CI service's artifact, has no storage.
  }
}

useTheme();
document.querySelector("#theme").addEventListener("click", () => {
  const { theme } = document.documentElement.dataset;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  useTheme({ theme: isDark ? "light" : "dark" });
});
