package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sallyport/internal/home"
	"sallyport/internal/recipe"
)

// chooseRecipe returns the recipe that args name, and the arguments for its agent.
func chooseRecipe(cmd *cobra.Command, dir home.Dir, args []string) (*recipe.Recipe, []string, error) {
	own := args
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		own = args[:dash]
	}
	switch {
	case len(own) == 0:
		return nil, nil, fmt.Errorf("name a recipe: %s", strings.Join(recipe.Names(recipe.Dir(dir)), ", "))
	case len(own) > 1:
		return nil, nil, fmt.Errorf("%.40q is neither a flag nor a recipe; the agent's own arguments go after --", own[1])
	}
	r, err := recipe.Load(recipe.Dir(dir), own[0])
	return r, args[1:], err
}

// listRecipes lists those that can be read, and fails if any cannot.
func listRecipes(cmd *cobra.Command, dir home.Dir) (mistakes error) {
	var all []*recipe.Recipe
	for _, name := range recipe.Names(recipe.Dir(dir)) {
		r, err := recipe.Load(recipe.Dir(dir), name)
		if mistakes = errors.Join(mistakes, err); err == nil {
			all = append(all, r)
		}
	}
	return errors.Join(mistakes, printList(cmd, false, all, "RECIPE\tDESCRIPTION\tFROM", func(r *recipe.Recipe) []string {
		return []string{r.Name, r.Description, cmp.Or(r.Source, "built in")}
	}))
}

func completeRecipe(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if dir, err := home.Find(); err == nil && len(args) == 0 {
		names = recipe.Names(recipe.Dir(dir))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
